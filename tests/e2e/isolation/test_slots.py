"""A wide request and the slots of a worker."""

import contextlib
import json
from itertools import islice

import httpx
import pytest

from tests.support.keys import bearer, secret_of
from tests.support.processes import DEADLINE_SECONDS
from tests.support.scrapes import wait_for_total

SLOTS = 4


@pytest.fixture(scope="module")
def paced(site):
    worker = site.add_worker("--sim-step-ms", 10, "--max-num-seqs", SLOTS, name="paced")
    site.wait_for_model("paced", key=secret_of("light"))
    yield site
    worker.kill()


def ask(site, key, **fields):
    body = {"model": "paced", "prompt": "Go", **fields}
    url = f"{site.url}/v1/completions"
    return httpx.stream("POST", url, json=body, headers=bearer(key), timeout=DEADLINE_SECONDS)


def answer(site, key, **fields):
    with ask(site, key, **fields) as reply:
        return json.loads(reply.read())


@contextlib.contextmanager
def choices(site, key, **fields):
    with ask(site, key, stream=True, **fields) as reply:
        events = (line[6:] for line in reply.iter_lines() if line.startswith("data: {"))
        yield (choice for event in events for choice in json.loads(event)["choices"])


def test_a_key_limited_to_one_request_runs_one_of_128_choices_at_a_time(paced):
    with choices(paced, "single", n=128, max_tokens=8000) as wide:
        assert {next(wide)["index"] for _ in range(10)} == {0}
        assert answer(paced, "light", max_tokens=2)["usage"]["completion_tokens"] == 2
        assert {next(wide)["index"] for _ in range(20)} == {0}


def test_a_small_request_passes_a_wide_one_which_loses_nothing_by_it(paced):
    wide = {"n": SLOTS, "max_tokens": 100, "temperature": 0}
    undisturbed = [choice["text"] for choice in answer(paced, "noisy", **wide)["choices"]]
    with choices(paced, "noisy", n=128, max_tokens=8000) as endless:
        assert len({next(endless)["index"] for _ in range(10 * SLOTS)}) == SLOTS
        assert answer(paced, "light", max_tokens=2)["usage"]["completion_tokens"] == 2

    texts = [""] * SLOTS
    with choices(paced, "noisy", **wide) as stream:
        for count, choice in enumerate(stream):
            texts[choice["index"]] += choice["text"]
            if count == 2 * SLOTS:
                answer(paced, "light", max_tokens=2)
    assert texts == undisturbed


def test_a_reader_that_is_behind_on_logprobs_keeps_only_one_slot(site):
    with ask(site, "noisy", model="agent", n=8, max_tokens=100_000, logprobs=20, stream=True) as reply:
        wait_for_total(site.worker, "tokenbus_worker_running_jobs", 1)
        chunks = (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: "))
        assert all("choices" in chunk for chunk in islice(chunks, 1000))
    wait_for_total(site.worker, "tokenbus_worker_running_jobs", 0)
