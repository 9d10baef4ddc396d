"""Threads for audio alone, so that it cannot hold up other jobs' work. Clips take turns, a window each."""

import asyncio
import ctypes
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

# glibc keeps for each thread what its busiest moment took, until it is asked. Other C libraries lack this.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


class Decoders:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(4, "audio")
        self._clips = 0

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Once the last clip has ended, their memory goes back to the system."""
        self._clips += 1
        try:
            yield
        finally:
            self._clips -= 1
            if not self._clips and _malloc_trim is not None:
                self._threads.submit(_malloc_trim, ctypes.c_size_t(0))
