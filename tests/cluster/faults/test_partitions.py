"""Three NATS servers, of which frontend-1 has one to itself. No fault heals before its test ends."""

import asyncio
import contextlib
import json
import random

import pytest

from bench.chaos.cases import MODEL, make_cases
from bench.chaos.containers import start_for_a_drill
from bench.chaos.report import spread
from bench.chaos.traffic import Traffic
from tests.support.compose_cluster import FRONTENDS
from tests.support.container_faults import cut
from tests.support.processes import wait_until

SERVERS = ("nats", "nats-2", "nats-3")


@pytest.fixture(scope="module")
def stack(open_cluster, images):
    with open_cluster(FRONTEND_ARGS="--enable-log-requests") as cluster:
        routes = ",".join(f"nats://{name}:6222" for name in SERVERS)
        for name in SERVERS:
            command = f"nats-server --config /etc/nats/nats.conf --name {name} --cluster_name three"
            cluster.change(name, command=f"{command} --cluster nats://0.0.0.0:6222 --routes {routes}")
        for name in SERVERS[1:]:
            configuration = "./deploy/nats.conf:/etc/nats/nats.conf:ro"
            cluster.change(name, image=images.nats, networks=["bus"], volumes=[configuration])
        cluster.change("frontend-1", environment={"TOKENBUS_NATS": "nats://nats-2:4222"})
        start_for_a_drill(cluster)
        yield cluster


def log(stack, service):
    return stack.container(service).logs().decode()


async def test_a_frontend_leaves_a_nats_server_that_is_cut_off_from_the_workers(stack):
    chance = random.Random(1)
    # Storing a Response takes a majority of the servers.
    cases = [case for case in make_cases(chance, variants=1) if case.path != "/v1/responses"]
    traffic = Traffic([stack.url], stack.key, 32, cases, chance)
    await traffic.record()

    def partition(faults):
        before = log(stack, "frontend-1").count("Received request")
        wait_until(lambda: log(stack, "frontend-1").count("Received request") > before + 30, "the load")
        faults.enter_context(cut(stack, "nats-2", peers=["nats", "nats-3"]))
        wait_until(lambda: "trying another" in log(stack, "frontend-1"), "the frontend to leave")

    with contextlib.ExitStack() as faults:
        striking = asyncio.create_task(asyncio.to_thread(partition, faults))
        outcomes = await traffic.send(lambda _: striking.done())
        await striking
    assert [each.reason for each in outcomes if each.verdict != "same"] == []
    moved = log(stack, "frontend-1")
    interrupted = [each for each in outcomes if each.id and f"{each.id.decode()} at token" in moved]
    assert interrupted
    print("Timed streams, and their median, p99 and longest pause:", *spread(interrupted))


@contextlib.contextmanager
def cut_off_altogether(stack):
    with cut(stack, "frontend-2", peers=["balancer", *SERVERS]):
        yield


@contextlib.contextmanager
def killed(stack):
    stack.container("frontend-2").kill()
    yield


@pytest.mark.parametrize("loss", [cut_off_altogether, killed])
def test_a_lost_frontend_takes_only_its_own_streams_and_the_worker_frees_them(stack, loss):
    stack.wait_for_model(MODEL)
    body = {"model": MODEL, "prompt": "Go on", "stream": True, "stream_options": {"include_usage": True}}
    with stack.client() as client, contextlib.ExitStack() as responses:

        def stream_on(frontend, tokens):
            while True:
                request = client.build_request("POST", "/v1/completions", json=body | {"max_tokens": tokens})
                response = responses.enter_context(contextlib.closing(client.send(request, stream=True)))
                lines = (line.removeprefix("data: ") for line in response.iter_lines() if "data: " in line)
                if json.loads(next(lines))["id"] in log(stack, frontend):
                    return lines
                response.close()

        # Longer than the wait for the worker to stop.
        _doomed, spared = stream_on(FRONTENDS[1], 8000), stream_on(FRONTENDS[0], 300)
        with loss(stack):
            *_, usage, end = spared
            assert (json.loads(usage)["usage"]["completion_tokens"], end) == (300, "[DONE]")
            wait_until(lambda: stack.status()["models"][MODEL]["running"] == 0, "an idle worker", timeout=60)
            assert client.post("/v1/completions", json=body | {"max_tokens": 1}).status_code == 200
