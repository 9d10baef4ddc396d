"""Aliases, patterns and fall-backs, on real processes."""

import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import pytest

from tests.support.cluster import Cluster
from tests.support.keys import bearer, entry, secret_of
from tests.support.processes import DEADLINE_SECONDS, wait_until
from tests.support.scrapes import wait_for_total

ROUTES = """
[routes."claude-*"]
models = { smol = 1 }

[routes."s*"]
models = { single = 1 }

[routes.spare]
models = { absent = 1 }
fallbacks = ["smol"]

[routes.roomy]
models = { single = 1 }
fallbacks = ["smol"]
"""
KEYS = entry("all") + entry("aliased", models=["claude-*"]) + entry("narrow", models=["single"])
HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """ "single" has one slot."""
    with Cluster(tmp_path_factory.mktemp("routes")) as cluster:
        keys, cluster.routes, cluster.usage = (cluster.folder / name for name in ("keys", "routes", "usage"))
        keys.write_text(KEYS)
        cluster.routes.write_text(ROUTES)
        cluster.add_worker("--sim-step-ms", 0, wait=False)
        cluster.add_worker("--sim-step-ms", 10, "--max-num-seqs", 1, name="single", wait=False)
        cluster.add_frontend("--api-keys", keys, "--routes", cluster.routes, "--usage-log", cluster.usage)
        for name in ("smol", "single"):
            cluster.wait_for_model(name, key=secret_of("all"))
        yield cluster


def ask(own, model, key="all"):
    body = {"model": model, "messages": HI, "max_tokens": 2}
    return httpx.post(
        f"{own.url}/v1/chat/completions", json=body, headers=bearer(key), timeout=DEADLINE_SECONDS
    )


def served_by(own, model, key="all"):
    reply = ask(own, model, key)
    if reply.status_code != 200:
        return reply.status_code
    assert reply.json()["model"] == model
    id = reply.json()["id"]
    wait_until(lambda: id in own.usage.read_text(), "the usage record")
    return next(json.loads(line)["served_model"] for line in own.usage.read_text().splitlines() if id in line)


def listed(own, key="all"):
    models = httpx.get(f"{own.url}/v1/models", headers=bearer(key)).json()["data"]
    return {model["id"]: model["has_worker"] for model in models}


def test_anthropics_names_reach_a_served_model(own):
    with anthropic.Anthropic(base_url=own.url, api_key=secret_of("aliased")) as client:
        message = client.messages.create(model="claude-anything", messages=HI, max_tokens=2)
        counted = client.messages.count_tokens(model="claude-anything", messages=HI).input_tokens
    assert message.model == "claude-anything"
    assert counted == message.usage.input_tokens + message.usage.cache_read_input_tokens


@pytest.mark.parametrize(
    ("key", "model", "served"),
    [
        ("all", "smol", "smol"),
        ("all", "something", "single"),
        ("all", "spare", "smol"),
        ("all", "roomy", "single"),
        ("all", "other", 404),
        ("aliased", "claude-x", "smol"),
        ("aliased", "smol", 404),
        ("narrow", "claude-x", 404),
        ("narrow", "roomy", "single"),
    ],
)
def test_a_name_is_served_as_the_routes_and_the_key_say(own, key, model, served):
    assert served_by(own, model, key) == served


def test_a_model_with_no_room_falls_back(own):
    body = {"model": "single", "prompt": "go", "max_tokens": 8000, "stream": True}
    with httpx.stream("POST", f"{own.url}/v1/completions", json=body, headers=bearer("all")):
        assert served_by(own, "roomy") == "smol"
    wait_for_total(own.workers[1], "tokenbus_worker_running_jobs", 0)


def test_a_request_leaves_its_queue_when_the_fall_back_has_room(own):
    body = {"model": "single", "prompt": "go", "max_tokens": 8000, "stream": True}
    own.worker.freeze()
    try:
        wait_for_total(own.frontend, "tokenbus_workers", 0, model="smol")
        with (
            ThreadPoolExecutor() as pool,
            httpx.stream("POST", f"{own.url}/v1/completions", json=body, headers=bearer("all")),
        ):
            served = pool.submit(served_by, own, "roomy")
            wait_for_total(own.frontend, "tokenbus_queued_requests", 1, model="single")
            own.worker.thaw()
            assert served.result() == "smol"
    finally:
        own.worker.thaw()
    wait_for_total(own.workers[1], "tokenbus_worker_running_jobs", 0)


def test_the_file_is_followed_and_a_mistake_keeps_the_last_routes(own):
    own.routes.write_text(ROUTES + "[routes.new]\nmodels = { smol = 1 }\n")
    wait_until(lambda: "new" in listed(own), "the new route")
    own.routes.write_text("[routes.new]\nmodel = 'smol'\n")
    wait_for_total(own.frontend, "tokenbus_routes_file_rejected", 1)
    assert served_by(own, "new") == "smol"
    own.routes.write_text(ROUTES)
    wait_until(lambda: "new" not in listed(own), "the route to go")


def test_a_waiting_request_leaves_a_model_that_is_scaled_to_zero_which_stays_listed(own):
    assert listed(own, "narrow") == {"single": True, "roomy": True}
    own.workers[1].kill()
    assert served_by(own, "roomy") == "smol"
    assert listed(own) == {"smol": True, "single": False, "spare": True, "roomy": True}
