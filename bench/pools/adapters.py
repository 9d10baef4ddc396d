"""Requests for many adapters, of which the nth is asked for 1/n as often as the first."""

import asyncio
import random

import httpx

from tests.support.adapters import write_adapter
from tests.support.cluster import Cluster
from tests.support.scrapes import Scrape, wait_for_total

POLICIES = ("round-robin", "cache-aware")
SLOTS = (4, 8, 12, 16)
_NAMES = [f"adapter-{number}" for number in range(50)]
_WORKERS, _FRONTENDS, _CLIENTS, _REQUESTS = 4, 2, 16, 2000


def start(cluster: Cluster, slots: int) -> dict[str, list[str]]:
    """The frontends of each policy."""
    modules = [f"{name}={write_adapter(cluster.folder / name, seed)}" for seed, name in enumerate(_NAMES)]
    for _ in range(_WORKERS):
        cluster.add_worker("--enable-lora", "--max-cpu-loras", slots, "--lora-modules", *modules, wait=False)
    urls = {
        policy: [cluster.add_frontend("--routing", policy, wait=False).url for _ in range(_FRONTENDS)]
        for policy in POLICIES
    }
    for frontend in cluster.frontends:
        wait_for_total(frontend.wait_ready(), "tokenbus_workers", _WORKERS)
    cluster.wait_for_model(_NAMES[-1])
    return urls


async def loads(cluster: Cluster, urls: list[str]) -> int:
    """Each policy gets the same requests."""
    chance, before = random.Random(1), _loads(cluster)
    models = chance.choices(_NAMES, [1 / rank for rank in range(1, len(_NAMES) + 1)], k=_REQUESTS)
    waiting = iter([(chance.choice(urls), model) for model in models])

    async def user() -> None:
        async with httpx.AsyncClient(timeout=120, trust_env=False, verify=False) as client:
            for url, model in waiting:
                body = {"model": model, "prompt": "Hello", "max_tokens": 6}
                (await client.post(f"{url}/v1/completions", json=body)).raise_for_status()

    await asyncio.gather(*(user() for _ in range(_CLIENTS)))
    return _loads(cluster) - before


def _loads(cluster: Cluster) -> int:
    return int(sum(Scrape(each).total("tokenbus_worker_adapter_loads_total") for each in cluster.workers))
