"""Which work a frontend does on its event loop, where every other stream waits for it."""

import re
import sys

import httpx
import pytest

from tests.support.cluster import Cluster

WATCHED_FRONTEND = """
import asyncio, sys
from tokenbus.main import main
from tokenbus_frontend import generation, model, pipeline
from tokenbus_frontend.dialects.openai.encoder import ChoicesEncoder
from tokenbus_frontend.request import meter

# On a busy machine, any work may take long enough to be moved.
meter._SECONDS_ON_THE_LOOP = 600

def watch(owner, name, step):
    work = getattr(owner, name)

    def watched(*arguments):
        print(step, "runs", "on the loop" if asyncio._get_running_loop() else "aside")
        return work(*arguments)

    setattr(owner, name, watched)

watch(pipeline, "parse_json", "parsing")
watch(model.Model, "prepare", "tokenizing")
watch(generation.Generation, "__init__", "setup")
watch(ChoicesEncoder, "whole", "rendering")
sys.exit(main())
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("large"), jetstream=True) as cluster:
        cluster.add_worker("--sim-step-ms", 0, "--max-model-len", 32768, wait=False)
        cluster.add_frontend(command=(sys.executable, "-c", WATCHED_FRONTEND))
        cluster.wait_for_model()
        yield cluster


def post(site, path, **body):
    """The reply, and the steps that did not run on the loop."""
    start = len(site.frontend.log)
    reply = httpx.post(site.url + path, json={"model": "smol", **body}, timeout=120).raise_for_status()
    return reply.json(), re.findall(r"(\w+) runs aside", site.frontend.log[start:])


@pytest.mark.parametrize(
    ("fields", "aside"),
    [
        ({}, []),
        ({"unknown": "x" * 200_000}, ["parsing", "tokenizing"]),
        ({"prompt": ["Hi"] * 300}, ["setup"]),
        ({"max_tokens": 1000, "logprobs": 5}, ["rendering"]),
        ({"prompt": [[5] * 1500] * 2, "echo": True, "logprobs": 1}, ["rendering"]),
    ],
)
def test_only_large_work_leaves_the_loop(site, fields, aside):
    assert post(site, "/v1/completions", **{"prompt": "Hi", "max_tokens": 1, **fields})[1] == aside


def test_a_short_body_that_continues_a_long_conversation_is_tokenized_aside(site):
    first, _ = post(site, "/v1/responses", input="word " * 10_000, max_output_tokens=16, store=True)
    sequel = {"input": "More", "max_output_tokens": 16, "previous_response_id": first["id"]}
    assert post(site, "/v1/responses", **sequel)[1] == ["tokenizing"]
