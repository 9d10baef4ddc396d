"""What a cluster holds when no client is connected, and how soon it gets there after a frontend dies."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from bench.chaos.cases import endless_case
from bench.chaos.client import Client
from bench.chaos.site import Level, Site
from tokenbus_protocol.messages import Heartbeat, Hello, Message
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.process.settings import BusSettings

ABANDONED_STREAMS = 40
_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Idle:
    levels: dict[str, Level]
    # By the workers' own count. None if one of them did not answer.
    open_requests: int | None


class _Census:
    """Asks the workers how many requests they hold."""

    def __init__(self, bus: Bus, workers: int) -> None:
        self._bus = bus
        self._workers = workers
        self._running: dict[str, int] = {}

    @property
    def open_requests(self) -> int | None:
        return sum(self._running.values()) if len(self._running) == self._workers else None

    def note(self, message: Message) -> None:
        if isinstance(message, Heartbeat):
            self._running[message.worker] = message.running

    async def wait_until(self, condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition() and time.monotonic() < deadline:
            self._bus.send(self._bus.subjects.hello, Hello())
            await asyncio.sleep(0.05)
        return condition()


@contextlib.asynccontextmanager
async def _census(site: Site) -> AsyncIterator[_Census]:
    bus = Bus(BusSettings(nats=site.nats_url), "tokenbus chaos")
    census = _Census(bus, site.workers)
    await bus.connect()
    try:
        await bus.subscribe(bus.subjects.heartbeats, census.note)
        yield census
    finally:
        await bus.close()


async def measure_idle(site: Site) -> Idle:
    """Gives the cluster time to notice that its clients have gone."""
    async with _census(site) as census:
        await census.wait_until(lambda: census.open_requests == 0 and not site.has_clients())
        return Idle(site.levels(), census.open_requests)


async def kill_frontend(site: Site) -> float | None:
    """The seconds until the workers have freed its requests. None if they do not."""
    url = site.doomed_url
    async with _census(site) as census, asyncio.TaskGroup() as streams:
        await census.wait_until(lambda: census.open_requests == 0)
        for _ in range(ABANDONED_STREAMS):
            streams.create_task(Client(url, site.key).send(endless_case()))
        were_running = await census.wait_until(lambda: census.open_requests == ABANDONED_STREAMS)
        killed = time.monotonic()
        site.kill_frontend()
        were_freed = await census.wait_until(lambda: census.open_requests == 0)
        return time.monotonic() - killed if were_running and were_freed else None
