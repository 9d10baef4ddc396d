"""NATS restarts, freezes or loses a node."""

import time

import httpx
import pytest

from tests.conftest import _reported_cluster
from tests.support.processes import DEADLINE_SECONDS, free_port, try_get, wait_until
from tests.support.stage import (
    add_frontend,
    add_worker,
    assert_all_open,
    failovers,
    get_under_way,
    wait_until_joined,
)
from tests.support.traffic import answers
from tokenbus.up.nats_binary import find_nats_server


@pytest.fixture(scope="module")
def bus(tmp_path_factory):
    with _reported_cluster(tmp_path_factory, jetstream=True) as cluster:
        worker = add_worker(cluster, step_ms=40)
        wait_until_joined(add_frontend(cluster), worker)
        yield cluster


def store_response(url):
    body = {"model": "agent", "input": "[[[Kept]]]", "store": True}
    return httpx.post(f"{url}/v1/responses", json=body, timeout=DEADLINE_SECONDS).raise_for_status().json()


def stored(url, response):
    return httpx.get(f"{url}/v1/responses/{response['id']}", timeout=DEADLINE_SECONDS).json()


@pytest.mark.parametrize("fault", ["restarted", "long gone", "frozen"])
def test_answers_and_stored_responses_outlast_an_outage(bus, mixed, undisturbed, fault):
    response = store_response(bus.url)
    logged_before = len(bus.frontend.log)
    losses = bus.worker.log.count("Lost the connection")
    exchanges = get_under_way(bus.frontend, mixed)

    bus.nats.freeze() if fault == "frozen" else bus.stop_nats()
    assert_all_open(exchanges)
    bus.worker.wait_until(lambda: bus.worker.log.count("Lost the connection") > losses, "it to notice")
    if fault != "restarted":
        bus.frontend.wait_until(lambda: "is silent" in bus.frontend.log[logged_before:], "the silence")
        # Past the worker's own limit too, whether or not it still holds jobs to free.
        time.sleep(1.5)
    assert try_get(f"{bus.url}/ready")
    bus.nats.thaw() if fault == "frozen" else bus.start_nats()

    assert answers(exchanges) == undisturbed
    assert stored(bus.url, response) == response
    assert "Reconnected to NATS" in bus.frontend.log[logged_before:]
    assert fault == "restarted" or len(failovers(bus.frontend.log[logged_before:])) == len(mixed)
    assert "Traceback" not in bus.frontend.log + bus.worker.log


def start_three_nodes(cluster):
    ports = {name: (free_port(), free_port(), free_port()) for name in "abc"}
    routes = ",".join(f"nats://127.0.0.1:{route}" for _, route, _ in ports.values())
    nodes = []
    for name, (port, route, monitor) in ports.items():
        arguments = ["--name", name, "--addr", "127.0.0.1", "--port", port, "--http_port", monitor]
        arguments += ["--cluster_name", "three", "--cluster", f"nats://127.0.0.1:{route}", "--routes", routes]
        arguments += ["--jetstream", "--store_dir", cluster.folder / name]
        urls = {"url": f"nats://127.0.0.1:{port}", "admin_url": f"http://127.0.0.1:{monitor}"}
        nodes.append(cluster.spawn("nats", find_nats_server(), *arguments, **urls))
    return nodes


def leads_two_followers(node):
    report = try_get(f"{node.admin_url}/jsz")
    followers = report.json().get("meta_cluster", {}).get("replicas", ()) if report else ()
    return [follower["current"] for follower in followers] == [True, True]


def test_answers_and_stored_responses_outlast_one_node_of_three(cluster, mixed, undisturbed):
    own = cluster(nats=False)
    nodes = doomed, other, _ = start_three_nodes(own)
    # Each is told of one node and learns of the rest. Only the second frontend keeps its connection.
    own.nats_url = doomed.url
    worker = add_worker(own, step_ms=60)
    add_frontend(own)
    own.nats_url = other.url
    add_frontend(own)
    wait_until(lambda: any(map(leads_two_followers, nodes)), "the NATS cluster to form")
    for frontend in own.frontends:
        wait_until_joined(frontend, worker)
    response = store_response(own.url)
    exchanges = [exchange for frontend in own.frontends for exchange in get_under_way(frontend, mixed)]

    doomed.kill()
    assert_all_open(exchanges)

    assert answers(exchanges) == undisturbed * 2
    for frontend in own.frontends:
        assert stored(frontend.url, response) == response
    assert "Reconnected to NATS" in worker.log
