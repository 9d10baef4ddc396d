"""What a cluster holds when no client is connected, and how soon it gets there after a frontend dies."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import psutil

from bench.chaos.cases import endless_case
from bench.chaos.client import Client
from bench.chaos.faults import living_workers
from tests.support.cluster import Cluster
from tests.support.processes import Process
from tokenbus_protocol.messages import Heartbeat, Hello, Message
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.process.settings import BusSettings

ABANDONED_STREAMS = 40
_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Level:
    """Of one role: the resident memory of its largest process, and the sockets of all."""

    processes: int
    mebibytes: float
    sockets: int


@dataclass(frozen=True)
class Idle:
    frontends: Level
    workers: Level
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
async def _census(cluster: Cluster) -> AsyncIterator[_Census]:
    bus = Bus(BusSettings(nats=cluster.nats_url), "tokenbus chaos")
    census = _Census(bus, len(living_workers(cluster)))
    await bus.connect()
    try:
        await bus.subscribe(bus.subjects.heartbeats, census.note)
        yield census
    finally:
        await bus.close()


async def measure_idle(cluster: Cluster) -> Idle:
    """Gives the cluster time to notice that its clients have gone."""
    async with _census(cluster) as census:
        await census.wait_until(lambda: census.open_requests == 0 and not _has_clients(cluster))
        return Idle(_level(cluster.frontends), _level(living_workers(cluster)), census.open_requests)


async def kill_frontend(cluster: Cluster) -> float | None:
    """The seconds until the workers have freed its requests. None if they do not."""
    clients = [Client(cluster.frontend.url) for _ in range(ABANDONED_STREAMS)]
    async with _census(cluster) as census, asyncio.TaskGroup() as streams:
        for client in clients:
            streams.create_task(client.send(endless_case()))
        were_running = await census.wait_until(lambda: census.open_requests == ABANDONED_STREAMS)
        killed = time.monotonic()
        cluster.frontend.kill()
        were_freed = await census.wait_until(lambda: census.open_requests == 0)
        return time.monotonic() - killed if were_running and were_freed else None


def _has_clients(cluster: Cluster) -> bool:
    return any(
        socket.raddr and socket.raddr.port != cluster.nats_port
        for frontend in cluster.frontends
        for socket in psutil.Process(frontend.pid).net_connections()
    )


def _level(processes: list[Process]) -> Level:
    living = [psutil.Process(process.pid) for process in processes if process.running]
    largest = max((process.memory_info().rss for process in living), default=0)
    return Level(len(living), largest / 2**20, sum(len(process.net_connections()) for process in living))
