"""A run from start to end: record, warm up, inflict faults under load, and measure what is left."""

import asyncio
import random
import time
from dataclasses import dataclass

from bench.chaos.cases import make_cases
from bench.chaos.idle import kill_frontend, measure_idle
from bench.chaos.media_cases import make_media_cases
from bench.chaos.report import Report
from bench.chaos.site import Site
from bench.chaos.traffic import Traffic
from bench.chaos.work import drill_work

_MOST_SECONDS = 1800


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    # At least: the clients go on until the last fault is over.
    requests: int = 10_000
    clients: int = 160
    # Among processes they are decoders, and a prefill worker is added.
    workers: int = 4
    # How often each fault strikes, apart from the one rolling replacement.
    rounds: int = 3
    # How many requests are made up for each route and kind of answer.
    variants: int = 5
    # Of each batch.
    lines: int = 10_000


async def run_chaos(site: Site, plan: Plan) -> Report:
    chance = random.Random(plan.seed)
    cases = make_cases(chance, plan.variants, site.adapters) + make_media_cases(chance, plan.variants)
    traffic = Traffic(site.urls, site.key, plan.clients, cases, chance)
    await traffic.record()
    warm_up = await traffic.send(lambda answered: answered >= len(cases))
    if reasons := [each.reason for each in warm_up if each.verdict != "same"]:
        raise RuntimeError(f"With no fault, {len(reasons)} replies did not recur. The first: {reasons[0]}")
    before = await measure_idle(site)

    striking = asyncio.create_task(asyncio.to_thread(site.inflict, plan.rounds))
    deadline = time.monotonic() + _MOST_SECONDS

    def is_enough(answered: int) -> bool:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{answered} requests took more than {_MOST_SECONDS} s")
        return striking.done() and (answered >= plan.requests or striking.exception() is not None)

    outcomes = await traffic.send(is_enough)
    strikes = await striking
    after = await measure_idle(site)
    work = await drill_work(site, cases, plan.lines, plan.rounds, chance)
    return Report(outcomes, strikes, before, after, work, await kill_frontend(site))
