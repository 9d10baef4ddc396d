"""Charges the work between a parsed body and its jobs as it goes, since no size foretells what it costs.

That work calls `spend` before it allocates, and in each loop that a client can make long. `run_metered`
breaks it off there and begins it again: in a thread if it proves long, or once there is memory for it.
"""

import asyncio
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from importlib.metadata import version
from typing import TypeVar

from tokenbus_frontend.request.courtesy import give_way
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.memory import Claim
from tokenbus_frontend.request.offload import BYTES_TO_TOKENIZE, run_aside

T = TypeVar("T")

# Without the tokenizer's time, which the context bounds.
MAX_CPU_SECONDS = 5
_SECONDS_ON_THE_LOOP = 0.01
# tokenizers 1.x is many times as fast as 0.x.
_TOKENIZED_ON_THE_LOOP = BYTES_TO_TOKENIZE * (1 if version("tokenizers").startswith("0.") else 2)
# What 0.x takes for each byte of a text while it encodes.
_TOKENIZER_BYTES = 200
# Only a few requests work at a time, so this much is claimed afterwards.
_BYTES_ON_CREDIT = 8 * 2**20


class _Interruption(BaseException):
    """No `Exception`, since work that tries one way after another catches those."""


class _Meter:
    """Of work that no request pays for."""

    used = 0

    def check(self) -> None:
        pass


class _LoopMeter(_Meter):
    def __init__(self) -> None:
        self.tokenized = 0
        self._deadline = time.monotonic() + _SECONDS_ON_THE_LOOP

    def check(self) -> None:
        if self.used > _BYTES_ON_CREDIT or time.monotonic() > self._deadline:
            raise _Interruption


class _ThreadMeter(_Meter):
    def __init__(self, claim: Claim, granted: int) -> None:
        self.granted = granted
        # What it wanted in all when the claim could not grow.
        self.lacked = 0
        self._claim = claim
        self._loop = asyncio.get_running_loop()
        self._task = asyncio.current_task()
        self._deadline = 0.0

    def run(self, work: Callable[[], T]) -> T:
        self._deadline = time.thread_time() + MAX_CPU_SECONDS
        _meter.set(self)
        self.check()
        return work()

    def check(self) -> None:
        if time.thread_time() > self._deadline or (self._task and self._task.cancelling()):
            raise _Interruption
        give_way()
        if self.used > self.granted + _BYTES_ON_CREDIT:
            asyncio.run_coroutine_threadsafe(self._try_to_grow(), self._loop).result()
            if self.lacked:
                raise _Interruption

    def excuse(self, seconds: float) -> None:
        self._deadline += seconds

    async def _try_to_grow(self) -> None:
        """It never waits, since those who would free the memory may need its thread."""
        if self._claim.try_to_grow(more := self.used - self.granted):
            self.granted += more
        else:
            self.lacked = self.used


_meter: ContextVar[_Meter | None] = ContextVar("meter", default=None)


def spend(size: int = 0) -> None:
    """Claim bytes until the request ends, or with none just let long work be broken off."""
    if meter := _meter.get():
        meter.used += size
        meter.check()


class Scratch:
    """What its block spends is free again at the end."""

    __slots__ = ("_meter", "_used")

    def __enter__(self) -> None:
        self._meter = _meter.get() or _Meter()
        self._used = self._meter.used

    def __exit__(self, *_: object) -> None:
        self._meter.used = self._used


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def run_tokenizer(encode: Callable[[str], T], text: str) -> T:
    """On the loop, the memory that it works in is free again before anything else runs."""
    if type(meter := _meter.get()) is _LoopMeter:
        # Only now is it known how much of a prompt is new. Of an agent's turn, little is.
        meter.tokenized += utf8_size(text)
        if meter.tokenized > _TOKENIZED_ON_THE_LOOP:
            raise _Interruption
    if type(meter) is not _ThreadMeter:
        return encode(text)
    spend(size := _TOKENIZER_BYTES * utf8_size(text))
    meter.used -= size
    began = time.thread_time()
    encoded = encode(text)
    meter.excuse(time.thread_time() - began)
    return encoded


async def run_metered(claim: Claim, is_large: bool, work: Callable[[], T]) -> T:
    """`work` may be begun more than once. What it has spent stays in the claim."""
    if not is_large:
        earlier = _meter.set(meter := _LoopMeter())
        try:
            result = work()
        except _Interruption:
            pass
        else:
            if claim.try_to_grow(meter.used):
                return result
            del result
        finally:
            _meter.reset(earlier)
    return await _run_in_thread(claim, work)


async def _run_in_thread(claim: Claim, work: Callable[[], T]) -> T:
    granted = 0
    while True:
        meter, kept = _ThreadMeter(claim, granted), 0
        try:
            result = await run_aside(partial(meter.run, work))
            if meter.used <= meter.granted or claim.try_to_grow(meter.used - meter.granted):
                kept = min(meter.used, meter.granted)
                return result
            meter.lacked = meter.used
            del result
        except _Interruption:
            if not meter.lacked:
                raise _too_much_work() from None
        finally:
            claim.shrink(meter.granted - kept)
        # Twice as much, so that it begins again only a few times.
        granted = max(meter.lacked, min(2 * meter.lacked, claim.most - claim.size))
        await claim.grow(granted)


def _too_much_work() -> ApiError:
    message = (
        f"The request's prompts and grammars take over {MAX_CPU_SECONDS} s of CPU to build. "
        "Send fewer messages, tools or prompts, or smaller schemas"
    )
    return ApiError(413, message, code="request_too_large")
