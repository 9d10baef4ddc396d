"""A busy thread takes the interpreter whenever it can, and so stretches a turn of the event loop tenfold."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# What a thread may work in one turn, and how long it waits for the next at most.
_SECONDS_IN_A_TURN = 0.003
_LONGEST_TURN_SECONDS = 0.1


class _Stint:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.ends_at = time.thread_time() + _SECONDS_IN_A_TURN


_stint: ContextVar[_Stint | None] = ContextVar("stint", default=None)


def run_beside(loop: asyncio.AbstractEventLoop, work: Callable[[], T]) -> T:
    """In a thread, with a context of its own."""
    _stint.set(_Stint(loop))
    return work()


def give_way() -> None:
    """Between the steps of long work. Does nothing on the loop."""
    if (stint := _stint.get()) and (now := time.thread_time()) > stint.ends_at:
        stint.ends_at, has_turned = now + _SECONDS_IN_A_TURN, threading.Event()
        stint.loop.call_soon_threadsafe(has_turned.set)
        has_turned.wait(_LONGEST_TURN_SECONDS)
