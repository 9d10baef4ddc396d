"""What a light key notices of a noisy one."""

import asyncio
import contextlib
import sys

import orjson

from bench.cost.client import Connection, Exchange
from bench.cost.measure import Figures, percentile
from bench.cost.prompts import Ask, Prompts
from bench.cost.stacks import ELSEWHERE, Stack
from tests.support.cluster import Cluster
from tests.support.costs import cost_to

_QUIET_SECONDS = 15
_NOISY_SECONDS = 60
_REQUESTS_PER_SECOND = 20


async def measure_noise(cluster: Cluster, stack: Stack, prompts: Prompts) -> Figures:
    def asks(seconds: int) -> list[Ask]:
        return [prompts.ask(128, 1) for _ in range(seconds * _REQUESTS_PER_SECOND)]

    quiet, later = await _first_token_seconds(stack, asks(_QUIET_SECONDS)), asks(_NOISY_SECONDS)
    command = [*ELSEWHERE, sys.executable, "-m", "bench.cost.noisy_key", stack.port, _NOISY_SECONDS]
    noise = cluster.spawn("noise", *command)
    noise.wait_until(lambda: "Begun" in noise.log, "the noise to begin")
    with cost_to(stack.frontend) as cost:
        noisy = await _first_token_seconds(stack, later)
    if noise.wait() != 0:
        raise RuntimeError(f"The noisy key stopped early:\n{noise.log_tail()}")
    outcomes = orjson.loads(noise.log.splitlines()[-1])
    print("\n".join(f"    {outcome} x {count}" for outcome, count in outcomes.items()))
    quiet_ms, noisy_ms = (percentile(each, 0.99) * 1e3 for each in (quiet, noisy))
    return {
        "resident_mb": cost.peak_bytes / 1e6,
        "quiet_ms": quiet_ms,
        "noisy_ms": noisy_ms,
        "added_ms": noisy_ms - quiet_ms,
        "noisy_p50_ms": percentile(noisy, 0.5) * 1e3,
        "noisy_most_ms": max(noisy) * 1e3,
        "noisy_requests": sum(outcomes.values()),
    }


async def _first_token_seconds(stack: Stack, asks: list[Ask]) -> list[float]:
    """At a steady pace, whether or not earlier ones were answered. Any error raises `WrongReply`."""

    async def send(ask: Ask, delay: float) -> Exchange:
        await asyncio.sleep(delay)
        with contextlib.closing(await Connection.open(stack.port)) as connection:
            return await connection.send(Exchange(ask))

    exchanges = await asyncio.gather(*[send(ask, at / _REQUESTS_PER_SECOND) for at, ask in enumerate(asks)])
    for exchange in exchanges:
        exchange.check()
    return [exchange.seconds for exchange in exchanges]
