"""One frontend's cost beside two mock workers and beside a thousand, in turns."""

import asyncio
import statistics
import sys
import time
from collections import defaultdict

from bench.cost.measure import Figures, cpu_seconds, measure_load
from bench.cost.scenes import Session
from bench.cost.stacks import MODEL, Launcher, Stack
from bench.fleet.mocks import READY
from tests.support.processes import try_get

_IDLE_SECONDS = 3
_CLIENTS, _REQUESTS, _PROMPT_TOKENS = 16, 150, 128


async def measure_scale(
    session: Session, launcher: Launcher, sizes: tuple[int, ...], clock_error: float
) -> dict[int, Figures]:
    """By the number of workers, the medians over the rounds."""
    stacks = {size: _start(launcher, size, clock_error) for size in sizes}
    await session.warm_up(list(stacks.values()), lambda: session.requests(_CLIENTS, 100, _PROMPT_TOKENS))
    rounds: dict[int, list[Figures]] = defaultdict(list)
    for _ in range(session.rounds):
        load = session.requests(_CLIENTS, _REQUESTS, _PROMPT_TOKENS)
        for size, stack in stacks.items():
            rounds[size].append(await _idle(stack) | await measure_load(stack, load, per_token=False))
    for size, stack in stacks.items():
        if stack.frontend.log.count(" joined with ") != size:
            raise RuntimeError(f"The frontend did not keep {size} workers: the machine is too busy")
    return {
        size: {name: statistics.median(each[name] for each in figures) for name in figures[0]}
        for size, figures in rounds.items()
    }


def _start(launcher: Launcher, size: int, clock_error: float) -> Stack:
    stack = launcher.frontend(launcher.versions[0])
    assert stack.nats
    command: list[object] = [sys.executable, "-m", "bench.fleet.mocks", size, clock_error]
    command += ["--nats", stack.nats.url]
    command += ["--engine", "sim", "--model", launcher.model_folder, "--served-model-name", MODEL]
    stack.workers.append((launcher.cluster.spawn("mocks", *command, env={"HF_HUB_OFFLINE": "1"}), READY, 1))
    return stack


async def _idle(stack: Stack) -> Figures:
    def counters() -> Figures:
        assert stack.nats
        bus = try_get(f"{stack.nats.admin_url}/varz").json()
        cores = {"idle_cores": cpu_seconds(stack.frontend.pid), "nats_cores": cpu_seconds(stack.nats.pid)}
        return cores | {name: bus[name] for name in ("in_msgs", "in_bytes", "out_msgs", "out_bytes")}

    before, began = counters(), time.monotonic()
    await asyncio.sleep(_IDLE_SECONDS)
    after, seconds = counters(), time.monotonic() - began
    return {name: (after[name] - before[name]) / seconds for name in before}
