"""Moves work off the event loop once it would hold up other streams."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar, copy_context
from typing import TypeVar
from weakref import WeakValueDictionary

from tokenbus_frontend.request import Conversation, GenerationRequest
from tokenbus_frontend.request.events import Usage

T = TypeVar("T")

# Each is a few milliseconds of work, against a tenth of one for the hop to a thread.
BYTES_TO_TOKENIZE = 32 * 1024
BYTES_TO_PARSE = 128 * 1024
CHOICES_TO_SET_UP = 256
_TOKENS_TO_RENDER = 32 * 1024
_LOGPROBS_TO_RENDER = 4096
# Each key has this many in the threads' queue at most, so keys take turns.
_THREADS_FOR_A_KEY = 2

# The name of the API key whose request is being served.
current_owner = ContextVar("owner", default="")
_turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


async def run_aside(work: Callable[[], T]) -> T:
    """A thread cannot be stopped, so a request that is cancelled keeps its turn and its memory until then."""
    owner = current_owner.get()
    async with _turns.setdefault(owner, asyncio.Semaphore(_THREADS_FOR_A_KEY)) if owner else nullcontext():
        running = asyncio.get_running_loop().run_in_executor(None, copy_context().run, work)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.gather(running, return_exceptions=True)
            raise
        finally:
            # Its error's traceback holds this frame, and the cycle would keep the whole request.
            del running


async def run_aside_if(is_large: bool, work: Callable[[], T]) -> T:
    return await run_aside(work) if is_large else work()


def is_much_to_render(request: GenerationRequest, usage: Usage) -> bool:
    """Of an unstreamed reply."""
    if (depth := request.prompt_logprobs) is not None:
        return usage.total_tokens * request.n * (1 + max(depth, request.logprobs or 0)) > _LOGPROBS_TO_RENDER
    tokens = usage.completion_tokens + (usage.prompt_tokens * request.n if request.echo else 0)
    if request.logprobs is None:
        return tokens > _TOKENS_TO_RENDER
    return tokens * (1 + (len(request.logprob_token_ids or ()) or request.logprobs)) > _LOGPROBS_TO_RENDER


def conversation_length(request: GenerationRequest) -> int:
    """In characters, roughly. A body that names an earlier response does not show it."""
    length = 0
    for source in request.prompts:
        for message in source.messages if isinstance(source, Conversation) else ():
            length += len(message.reasoning or "")
            for part in (*message.parts, *[call.arguments for call in message.tool_calls]):
                length += len(part) if isinstance(part, str) else 0
    return length
