"""Long prompts arrive among streams, whose gaps between tokens are timed."""

import asyncio
import random
import statistics
import time
from dataclasses import dataclass
from itertools import pairwise

import httpx

from bench.routing.chats import words
from tests.support.cluster import Cluster
from tests.support.scrapes import wait_for_total

LAYOUTS = {"Each does both": ["both"] * 4, "One prefills, three decode": ["prefill"] + ["decode"] * 3}
_ENGINE = ("--sim-step-ms", 15, "--sim-prefill-us", 50)
_STREAMS, _STREAM_TOKENS = 12, 1200
_PROMPT_TOKENS, _PROMPTS_PER_SECOND = 4000, 2.5


@dataclass(frozen=True)
class Timing:
    median_gap: float
    high_gap: float
    first_token: float


def start(cluster: Cluster, roles: list[str]) -> str:
    for role in roles:
        cluster.add_worker(*_ENGINE, "--role", role, wait=False)
    for worker in cluster.workers:
        worker.wait_ready()
    wait_for_total(cluster.add_frontend(), "tokenbus_workers", len(roles) - roles.count("prefill"))
    return str(cluster.url)


async def measure(url: str) -> Timing:
    chance, long = random.Random(1), []
    async with httpx.AsyncClient(base_url=url, timeout=120, trust_env=False) as client:
        streams = asyncio.gather(*(_times(client, f"Go {each}", _STREAM_TOKENS) for each in range(_STREAMS)))
        while not streams.done():
            await asyncio.sleep(chance.expovariate(_PROMPTS_PER_SECOND))
            long.append(asyncio.create_task(_times(client, words(chance, _PROMPT_TOKENS), 16)))
        first_tokens = [times[1] - times[0] for times in await asyncio.gather(*long)]
    gaps = [later - earlier for times in streams.result() for earlier, later in pairwise(times[1:])]
    return Timing(
        statistics.median(gaps), statistics.quantiles(gaps, n=100)[98], statistics.median(first_tokens)
    )


async def _times(client: httpx.AsyncClient, prompt: str, tokens: int) -> list[float]:
    """Of the request, and then of each event."""
    body, times = (
        {"model": "smol", "prompt": prompt, "max_tokens": tokens, "stream": True},
        [time.monotonic()],
    )
    async with client.stream("POST", "/v1/completions", json=body) as reply:
        async for line in reply.raise_for_status().aiter_lines():
            if line.startswith("data: {"):
                times.append(time.monotonic())
    return times
