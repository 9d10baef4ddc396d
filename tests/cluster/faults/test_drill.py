"""A short `make chaos ARGS=--containers`: each fault of a network or a container, once."""

import random

from bench.chaos.containers import Containers
from bench.chaos.run import Plan, run_chaos


async def test_no_request_is_lost_or_changed_and_no_worker_generates_for_nobody(open_cluster):
    plan = Plan(requests=1000, clients=32, workers=2, rounds=1, variants=1, lines=1000)
    with open_cluster(workers=plan.workers) as cluster:
        report = await run_chaos(Containers(cluster, random.Random(plan.seed)), plan)
        assert not report.problems(), str(report)
    assert len(report.outcomes) >= plan.requests
