"""One load on one stack, and what it cost."""

import asyncio
import itertools
import statistics
import time
from dataclasses import dataclass

import psutil

from bench.cost.client import Connection, Exchange
from bench.cost.prompts import Ask
from bench.cost.stacks import Stack
from tests.support.processes import try_get

# For each client, the requests that it sends one after another.
Load = list[list[Ask]]
Figures = dict[str, float]

_LONGEST_LOAD_SECONDS = 180


def cpu_seconds(pid: int) -> float:
    """User and system time of all threads, to the nanosecond: Linux's `clock_getcpuclockid`."""
    return time.clock_gettime(~pid << 3 | 2)


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]


@dataclass(frozen=True)
class _Counters:
    frontend: float
    nats: float
    messages: int
    bytes: int

    @classmethod
    def read(cls, stack: Stack) -> "_Counters":
        if stack.nats is None:
            return cls(cpu_seconds(stack.frontend.pid), 0, 0, 0)
        bus = try_get(f"{stack.nats.admin_url}/varz").json()
        return cls(
            cpu_seconds(stack.frontend.pid), cpu_seconds(stack.nats.pid), bus["in_msgs"], bus["in_bytes"]
        )


async def measure_load(stack: Stack, load: Load, per_token: bool) -> Figures:
    """Costs are per generated token, or else per request."""
    connections = [await Connection.open(stack.port) for _ in load]
    before = _Counters.read(stack)
    async with asyncio.timeout(_LONGEST_LOAD_SECONDS):
        sending = asyncio.gather(*map(Connection.send_each, connections, load))
        resident = await _most_resident_bytes(stack, sending)
    after = _Counters.read(stack)
    exchanges = list(itertools.chain(*sending.result()))
    for connection in connections:
        connection.close()
    for exchange in exchanges:
        exchange.check()
    units = sum(each.ask.completion_tokens for each in exchanges) if per_token else len(exchanges)
    seconds = [each.seconds for each in exchanges]
    costs = {
        "cpu_us": (after.frontend - before.frontend) / units * 1e6,
        "nats_cpu_us": (after.nats - before.nats) / units * 1e6,
        "bus_messages": (after.messages - before.messages) / units,
        "bus_bytes": (after.bytes - before.bytes) / units,
        "resident_mb": resident / 1e6,
        "p50_ms": percentile(seconds, 0.5) * 1e3,
        "p99_ms": percentile(seconds, 0.99) * 1e3,
        "ms_per_token": statistics.median(each.seconds / each.ask.completion_tokens for each in exchanges)
        * 1e3,
    }
    return costs | measure_pace(exchanges) if per_token else costs


def measure_pace(streams: list[Exchange]) -> Figures:
    arrivals = [each.text_arrivals() for each in streams]
    waits = [times[0] - each.sent for each, times in zip(streams, arrivals, strict=True)]
    gaps = [last - first for times in arrivals for first, last in itertools.pairwise(times)]
    return {"first_token_ms": statistics.median(waits) * 1e3, "gap_p99_ms": percentile(gaps, 0.99) * 1e3}


async def _most_resident_bytes(stack: Stack, sending: asyncio.Future[list[list[Exchange]]]) -> int:
    process, most = psutil.Process(stack.frontend.pid), 0
    while not sending.done():
        await asyncio.wait([sending], timeout=0.25)
        most = max(most, process.memory_info().rss)
    return most


async def measure_pause(stack: Stack, bystander: Ask, long_asks: list[Ask]) -> Figures:
    """The longest gaps in one stream: while long prompts are served, and for as long again with none."""
    watcher, sender = await Connection.open(stack.port), await Connection.open(stack.port)
    watched = Exchange(bystander)
    async with asyncio.timeout(_LONGEST_LOAD_SECONDS):
        watching = asyncio.create_task(watcher.send(watched))
        while len(watched.arrivals) < 10 and not watching.done():
            await asyncio.sleep(0.01)
        start = time.perf_counter()
        exchanges = await sender.send_each(long_asks)
        middle = time.perf_counter()
        await asyncio.sleep(middle - start)
        end = time.perf_counter()
        await watching
    for connection in (watcher, sender):
        connection.close()
    for exchange in (watched, *exchanges):
        exchange.check()
    return {
        "pause_ms": longest_gap(watched.arrivals, start, middle) * 1e3,
        "undisturbed_ms": longest_gap(watched.arrivals, middle, min(end, watched.arrivals[-1])) * 1e3,
    }


def longest_gap(arrivals: list[float], start: float, end: float) -> float:
    """Among the gaps that overlap the period, which the stream must span."""
    if not arrivals[0] <= start < end <= arrivals[-1]:
        raise RuntimeError("The watched stream ended too soon: the machine is too busy for this row")
    return max(last - first for first, last in itertools.pairwise(arrivals) if last > start and first < end)
