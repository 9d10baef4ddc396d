"""Flex work and priorities, with the bulk at one frontend and other requests at either."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from tests.support.processes import DEADLINE_SECONDS
from tests.support.scrapes import Scrape, wait_for_total

SLOTS = 2
# Each would outlast the test's deadline.
ENDLESS = {"n": SLOTS, "max_tokens": 8000}
ROUTES = '[routes.roomy]\nmodels = { smol = 1 }\nfallbacks = ["other"]\n'
HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def site(module_cluster):
    cluster = module_cluster
    (routes := cluster.folder / "routes.toml").write_text(ROUTES)
    cluster.add_worker("--sim-step-ms", 30, "--max-num-seqs", SLOTS, wait=False)
    cluster.add_worker("--sim-step-ms", 0, name="other", wait=False)
    for _ in range(2):
        cluster.add_frontend("--routes", routes, "--wait-seconds", 0.5, "--expect-model", "late", wait=False)
    for name in ("smol", "other"):
        cluster.wait_for_model(name)
    return cluster


def ask(frontend, **fields):
    body = {"model": "smol", "prompt": "Go", "max_tokens": 2, "temperature": 0, **fields}
    return httpx.post(f"{frontend.url}/v1/completions", json=body, timeout=DEADLINE_SECONDS)


@contextlib.contextmanager
def filling_the_worker(site, **fields):
    body = {"model": "smol", "prompt": "Go", "temperature": 0, "stream": True, **ENDLESS, **fields}
    with httpx.stream("POST", f"{site.url}/v1/completions", json=body, timeout=DEADLINE_SECONDS) as reply:
        wait_for_total(site.worker, "tokenbus_worker_running_jobs", SLOTS)
        yield (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: {"))
    wait_for_total(site.worker, "tokenbus_worker_running_jobs", 0)


@pytest.mark.parametrize("through", [0, 1])
@pytest.mark.parametrize(
    ("bulk", "urgent"), [({"service_tier": "flex"}, {}), ({}, {"priority": -1}), ({"priority": 1}, {})]
)
def test_a_request_passes_less_urgent_work_that_fills_the_worker(site, through, bulk, urgent):
    with filling_the_worker(site, **bulk):
        assert ask(site.frontends[through], **urgent).json()["usage"]["completion_tokens"] == 2
        wait_for_total(site.worker, "tokenbus_worker_running_jobs", SLOTS)


def test_flex_answers_that_gave_way_are_as_if_undisturbed(site):
    expected = [choice["text"] for choice in ask(site.frontend, n=SLOTS, max_tokens=100).json()["choices"]]
    handed_back, texts = Scrape(site.worker).total("tokenbus_worker_jobs_total", outcome="busy"), [""] * SLOTS
    with filling_the_worker(site, service_tier="flex", max_tokens=100) as chunks:
        ask(site.frontends[1], n=SLOTS).raise_for_status()
        for chunk in chunks:
            assert chunk["service_tier"] == "flex"
            texts[chunk["choices"][0]["index"]] += chunk["choices"][0]["text"]
    assert texts == expected
    assert Scrape(site.worker).total("tokenbus_worker_jobs_total", outcome="busy") > handed_back


@pytest.mark.parametrize("through", [0, 1])
def test_flex_work_makes_no_route_fall_back(site, through):
    frontend = site.frontends[through]
    before = Scrape(frontend).total("tokenbus_requests_total", model="smol", outcome="completed")
    with filling_the_worker(site, service_tier="flex"):
        ask(frontend, model="roomy").raise_for_status()
    wait_for_total(frontend, "tokenbus_requests_total", before + 1, model="smol", outcome="completed")


def test_a_flex_request_outwaits_the_deadline_with_no_fall_back_and_is_counted_apart(site):
    frontend = site.frontend
    with ThreadPoolExecutor() as threads, filling_the_worker(site):
        flex = threads.submit(ask, frontend, model="roomy", service_tier="flex")
        wait_for_total(frontend, "tokenbus_queued_flex_requests", 1, model="smol")
        assert Scrape(frontend).total("tokenbus_queued_requests") == 0
        assert ask(frontend, priority=1).status_code == 503
        assert not flex.done()
    assert flex.result().json()["service_tier"] == "flex"


def test_running_flex_work_shows_in_its_own_gauge_and_in_no_latency(site):
    def timed():
        return Scrape(site.frontend).total("tokenbus_time_to_first_token_seconds_count")

    before = timed()
    with filling_the_worker(site, service_tier="flex") as chunks:
        next(chunks)
        scrape = Scrape(site.frontend)
        assert scrape.total("tokenbus_running_flex_requests") == 1
        assert scrape.total("tokenbus_running_requests") == 0
    assert timed() == before


def test_a_flex_request_waits_for_a_models_first_worker(site):
    with ThreadPoolExecutor() as threads:
        flex = threads.submit(ask, site.frontend, model="late", service_tier="flex")
        wait_for_total(site.frontend, "tokenbus_queued_flex_requests", 1, model="late")
        assert ask(site.frontend, model="late").status_code == 503
        site.add_worker("--sim-step-ms", 0, name="late")
        assert flex.result().status_code == 200


def test_a_frontend_that_drains_ends_its_waiting_flex_requests(site):
    leaving = site.add_frontend("--expect-model", "never", "--drain-seconds", 0.5)
    with ThreadPoolExecutor() as threads:
        flex = threads.submit(ask, leaving, model="never", service_tier="flex")
        wait_for_total(leaving, "tokenbus_queued_flex_requests", 1)
        leaving.terminate()
        assert (flex.result().status_code, flex.result().json()["error"]["code"]) == (503, "shutting_down")


def test_replies_name_the_flex_tier(site):
    client = openai.OpenAI(base_url=f"{site.url}/v1", api_key="none")
    chat = {"model": "other", "messages": HI, "max_tokens": 2}
    response = {"model": "other", "input": "Hi", "max_output_tokens": 16, "store": False}
    assert client.chat.completions.create(**chat, service_tier="flex").service_tier == "flex"
    assert client.chat.completions.create(**chat, service_tier="auto").service_tier is None
    assert client.responses.create(**response, service_tier="flex").service_tier == "flex"
    assert client.responses.create(**response).service_tier == "default"
