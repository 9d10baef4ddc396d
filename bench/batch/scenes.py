"""Interactive requests alone, bulk work alone, and then both."""

import asyncio
import random
import statistics
import time
from dataclasses import dataclass

import httpx

from bench.batch.bulk import bulk_work
from bench.routing.chats import words
from tests.support.cluster import Cluster
from tests.support.scrapes import wait_for_total

_WORKERS, _SLOTS = 2, 32
_ENGINE = ("--sim-step-ms", 20, "--sim-prefill-us", 50, "--max-num-seqs", _SLOTS)
_PROMPT_TOKENS = 200
_REQUESTS_PER_SECOND = 16
# Of the batch: over twice what the workers can finish.
_LINES_PER_SECOND = 40
_SECONDS_TO_START = 5
_SECONDS_BETWEEN_SAMPLES = 0.2


@dataclass(frozen=True)
class Scene:
    # The mean part of the workers' slots that held a job.
    busy: float
    tokens_per_second: float
    first_token_seconds: list[float]

    def percentile(self, rank: int) -> float:
        return statistics.quantiles(self.first_token_seconds, n=100)[rank - 1]


def start(cluster: Cluster) -> None:
    for _ in range(_WORKERS):
        cluster.add_worker(*_ENGINE, wait=False)
    for _ in range(2):
        wait_for_total(cluster.add_frontend(), "tokenbus_workers", _WORKERS)


async def measure(cluster: Cluster, seconds: float) -> tuple[Scene, Scene, Scene]:
    await _interact(cluster, _SECONDS_TO_START, "warm-up")
    quiet = await _watch(cluster, asyncio.create_task(_interact(cluster, seconds, "quiet")))
    lines = int(_LINES_PER_SECOND * (1.5 * seconds + _SECONDS_TO_START))
    async with bulk_work(cluster.url, lines, _PROMPT_TOKENS):
        await asyncio.sleep(_SECONDS_TO_START)
        alone = await _watch(cluster, asyncio.create_task(asyncio.sleep(seconds / 2, [])))
        both = await _watch(cluster, asyncio.create_task(_interact(cluster, seconds, "both")))
    return quiet, alone, both


async def _watch(cluster: Cluster, traffic: asyncio.Task[list[float]]) -> Scene:
    samples = []
    async with httpx.AsyncClient(timeout=60, trust_env=False, verify=False) as client:
        while not traffic.done():
            pages = [(await client.get(f"{each.admin_url}/metrics")).text for each in cluster.workers]
            jobs = sum(min(_figure(page, "tokenbus_worker_running_jobs"), _SLOTS) for page in pages)
            tokens = sum(_figure(page, "tokenbus_worker_generated_tokens_total") for page in pages)
            samples.append((time.monotonic(), jobs, tokens))
            await asyncio.sleep(_SECONDS_BETWEEN_SAMPLES)
    times, held, generated = zip(*samples, strict=True)
    speed = (generated[-1] - generated[0]) / (times[-1] - times[0])
    return Scene(statistics.mean(held) / (_WORKERS * _SLOTS), speed, traffic.result())


def _figure(page: str, metric: str) -> float:
    return next(float(line.split()[-1]) for line in page.splitlines() if line.startswith(metric + "{"))


async def _interact(cluster: Cluster, seconds: float, salt: str) -> list[float]:
    """The same requests at the same moments in each scene. The salt keeps them out of the cache."""
    chance, began, due, asked = random.Random(1), time.monotonic(), 0.0, []
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(timeout=120, limits=limits, trust_env=False, verify=False) as client:
        while (due := due + chance.expovariate(_REQUESTS_PER_SECOND)) < seconds:
            await asyncio.sleep(began + due - time.monotonic())
            body = {
                "model": "smol",
                "messages": [{"role": "user", "content": words(chance, _PROMPT_TOKENS)}],
                "max_tokens": chance.randint(16, 48),
                "cache_salt": salt,
                "stream": True,
            }
            asked.append(
                asyncio.create_task(_first_token(client, chance.choice(cluster.frontends).url, body))
            )
        return await asyncio.gather(*asked)


async def _first_token(client: httpx.AsyncClient, url: str, body: dict[str, object]) -> float:
    began, times = time.monotonic(), []
    async with client.stream("POST", f"{url}/v1/chat/completions", json=body) as reply:
        async for line in reply.raise_for_status().aiter_lines():
            # The stream opens with empty content, before any token.
            if '"content":"' in line and '"content":""' not in line:
                times.append(time.monotonic())
    return times[0] - began
