"""What a frontend's and a worker's process do alike: logging, signals and the event loop."""

import asyncio
import logging
import signal
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import uvloop

from tokenbus_protocol.process.logs import configure_logging
from tokenbus_protocol.process.open_files import raise_open_file_limit
from tokenbus_protocol.process.settings import ProcessSettings
from tokenbus_protocol.rules import TICK_SECONDS

logger = logging.getLogger(__name__)


class Stop:
    """Asks a process to drain, and then to cut the drain short."""

    def __init__(self) -> None:
        self.drain = asyncio.Event()
        self.hurry = asyncio.Event()


class StopSignals(Stop):
    """The first SIGTERM or SIGINT asks for a drain, the second for its end."""

    def __init__(self) -> None:
        super().__init__()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._received)

    def _received(self) -> None:
        (self.hurry if self.drain.is_set() else self.drain).set()


def run_process(settings: ProcessSettings, main: Callable[[StopSignals], Coroutine[Any, Any, int]]) -> int:
    configure_logging(settings)
    raise_open_file_limit()

    async def with_signals() -> int:
        return await main(StopSignals())

    return uvloop.run(with_signals())


async def first_of(*waits: Awaitable[Any], timeout: float | None = None) -> None:
    """Wait until one ends, raising what it raised, and cancel the rest."""
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()


def sleep_in_step(seconds: float = TICK_SECONDS) -> Awaitable[None]:
    """Keeps to the time of day. A process's timers then share a wake-up, and so does what many send."""
    return asyncio.sleep(1.5 * seconds - (time.time() + seconds / 2) % seconds)


async def until(condition: Callable[[], bool], every: float = TICK_SECONDS) -> None:
    while not condition():
        await sleep_in_step(every)


async def tick_for_ever(tick: Callable[[], None]) -> None:
    while True:
        await sleep_in_step()
        try:
            tick()
        except Exception:
            logger.exception("A periodic check failed")
