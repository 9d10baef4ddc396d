"""Flex work while frontends and workers are a release apart."""

import httpx
import pytest

from tests.support.processes import DEADLINE_SECONDS
from tests.support.scrapes import wait_for_total

SLOTS = 2


@pytest.mark.parametrize(("worker_age", "other_age"), [("new", "old"), ("old", "new")])
def test_an_ordinary_request_gets_a_slot_from_flex_work(cluster, versions, worker_age, other_age):
    site = cluster()
    pace = ("--sim-step-ms", 30, "--max-num-seqs", SLOTS)
    worker = site.add_worker(*pace, command=versions[worker_age].command, wait=False)
    frontends = {age: site.add_frontend(command=versions[age].command) for age in {"new", other_age}}
    versions[worker_age].assert_runs(worker)
    site.wait_for_model()

    body = {"model": "smol", "prompt": "Go", "n": SLOTS}
    endless = body | {"max_tokens": 8000, "stream": True, "service_tier": "flex"}
    urls = {age: f"{frontend.url}/v1/completions" for age, frontend in frontends.items()}
    with httpx.stream("POST", urls["new"], json=endless, timeout=DEADLINE_SECONDS):
        wait_for_total(worker, "tokenbus_worker_running_jobs", SLOTS)
        reply = httpx.post(urls[other_age], json=body | {"max_tokens": 2}, timeout=DEADLINE_SECONDS)
        assert reply.json()["usage"]["completion_tokens"] == 2 * SLOTS
        wait_for_total(worker, "tokenbus_worker_running_jobs", SLOTS)
