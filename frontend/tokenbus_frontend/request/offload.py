"""Keeps long work from holding up other streams: it goes to a thread, or takes turns on the event loop."""

import asyncio
import time
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import copy_context
from typing import TypeVar
from weakref import WeakValueDictionary

from tokenbus_frontend.request import Conversation, GenerationRequest
from tokenbus_frontend.request.courtesy import run_beside
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.request.memory import current_claim

T = TypeVar("T")

# Each is a few milliseconds of work, against a tenth of one for the hop to a thread.
BYTES_TO_TOKENIZE = 32 * 1024
BYTES_TO_PARSE = 128 * 1024
CHOICES_TO_SET_UP = 256
_TOKENS_TO_RENDER = 32 * 1024
_LOGPROBS_TO_RENDER = 4096
# What a key's requests may bring to one turn of the event loop. Any request counts as some bytes more.
# Short turns cost a system call for each request, so they are only for while keys compete.
_BYTES_IN_A_TURN = 2**20
_BYTES_IN_A_CONTESTED_TURN = 64 * 1024
_BYTES_OF_A_REQUEST = 6 * 1024
_CONTEST_SECONDS = 10.0
# Enough for a small request to be answered.
_LONGEST_REST_SECONDS = 0.05


class Turns:
    """Lets each key have only so many in a queue that all share, so that keys take turns in it."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._by_owner: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def take(self) -> asyncio.Semaphore:
        return self._by_owner.setdefault(current_claim.get().owner, asyncio.Semaphore(self._most))


class _LoopShares:
    def __init__(self) -> None:
        self._brought_to_this_turn: dict[str, int] = {}
        self._latest_owner: str | None = None
        self._contested_until = 0.0
        # The keys that brought several requests to this turn, and to the latest one that had any.
        self._crowding: set[str] = set()
        self.crowded: set[str] = set()

    async def take(self, size: int) -> None:
        """Before work that is too small for a thread. Many such requests at once would still add up."""
        owner, brought, now = current_claim.get().owner, self._brought_to_this_turn, time.monotonic()
        if self._latest_owner not in (owner, None):
            self._contested_until = now + _CONTEST_SECONDS
        self._latest_owner = owner
        most = _BYTES_IN_A_CONTESTED_TURN if now < self._contested_until else _BYTES_IN_A_TURN
        # Not a queue, which would wake one request in each turn, and so cost each its own write.
        while brought.get(owner, 0) >= most:
            await asyncio.sleep(0)
        if not brought:
            asyncio.get_running_loop().call_soon(self._end_turn)
        elif owner in brought:
            self._crowding.add(owner)
        brought[owner] = brought.get(owner, 0) + size + _BYTES_OF_A_REQUEST

    def _end_turn(self) -> None:
        self._brought_to_this_turn.clear()
        self.crowded, self._crowding = self._crowding, set()


_loop_shares = _LoopShares()
share_the_loop = _loop_shares.take
_thread_turns = Turns(2)
_unbroken_turns = Turns(1)
_step_turns = Turns(1)
# Weak, since a lock belongs to one event loop.
_step_lines: WeakValueDictionary[None, asyncio.Lock] = WeakValueDictionary()


async def keep_in_step(owner: str) -> None:
    """A key's crowd passes each stage together, and finds its code in the processor's caches."""
    if owner in _loop_shares.crowded:
        await asyncio.sleep(0)


async def wait_for_turn() -> None:
    """Before each short step of long work on the loop. A bare `sleep(0)` would join everybody's steps."""
    async with _step_turns.take(), _step_lines.setdefault(None, asyncio.Lock()):
        await asyncio.sleep(0)


async def run_aside(work: Callable[[], T]) -> T:
    """A thread cannot be stopped, so a request that is cancelled keeps its turn and its memory until then."""
    async with _thread_turns.take() if current_claim.get().owner else nullcontext():
        loop = asyncio.get_running_loop()
        running = loop.run_in_executor(None, copy_context().run, run_beside, loop, work)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.gather(running, return_exceptions=True)
            raise
        finally:
            # Its error's traceback holds this frame, and the cycle would keep the whole request.
            del running


async def run_unbroken(work: Callable[[], T]) -> T:
    """For work that stalls the loop even from a thread. A rest follows, so a key's stalls cannot add up."""

    def work_and_rest() -> T:
        began = time.thread_time()
        try:
            return work()
        finally:
            time.sleep(min(time.thread_time() - began, _LONGEST_REST_SECONDS))

    async with _unbroken_turns.take():
        return await run_aside(work_and_rest)


async def run_aside_if(is_large: bool, work: Callable[[], T]) -> T:
    return await run_aside(work) if is_large else work()


def is_much_to_render(request: GenerationRequest, usage: Usage) -> bool:
    """Of an unstreamed reply."""
    if (depth := request.prompt_logprobs) is not None:
        return usage.total_tokens * request.n * (1 + max(depth, request.logprobs or 0)) > _LOGPROBS_TO_RENDER
    tokens = usage.completion_tokens + (usage.prompt_tokens * request.n if request.echo else 0)
    if request.logprobs is None:
        return tokens > _TOKENS_TO_RENDER
    return tokens * (1 + request.alternatives) > _LOGPROBS_TO_RENDER


def conversation_length(request: GenerationRequest) -> int:
    """In characters, roughly. A body that names an earlier response does not show it."""
    length = 0
    for source in request.prompts:
        for message in source.messages if isinstance(source, Conversation) else ():
            length += len(message.reasoning or "")
            for part in (*message.parts, *[call.arguments for call in message.tool_calls]):
                length += len(part) if isinstance(part, str) else 0
    return length
