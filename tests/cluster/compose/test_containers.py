"""What the containers may do, and what outlives them."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.compose_cluster import FRONTENDS
from tests.support.docker_engine import docker
from tests.support.hub import SMOL

OURS = (*FRONTENDS, "worker")


def succeeds(stack, service, *command):
    return stack.container(service).exec_run(command).exit_code == 0


@pytest.mark.parametrize("service", OURS)
def test_tokenbus_runs_without_privileges(stack, service):
    lines = stack.container(service).exec_run(["cat", "/proc/1/status"]).output.decode().splitlines()
    status = {name: values for name, *values in map(str.split, lines)}
    assert set(status["Uid:"]) == set(status["Gid:"]) == {"10001"}
    assert (int(status["CapEff:"][0], 16), status["NoNewPrivs:"]) == (0, ["1"])


def test_a_frontend_writes_only_to_its_scratch_folder(stack):
    assert succeeds(stack, "frontend-1", "touch", "/tmp/file")
    # Its user may write to both, were they not mounted read-only.
    assert not succeeds(stack, "frontend-1", "touch", "/var/tmp/file")
    assert not succeeds(stack, "frontend-1", "touch", "/keys/keys.toml")


def test_every_container_passes_its_health_check(stack):
    for service in ("balancer", "nats", *OURS):
        assert stack.container(service).attrs["State"]["Health"]["Status"] == "healthy"


def test_the_balancer_cannot_reach_nats_or_the_worker(stack):
    def connects(host, port):
        # In the balancer's own network namespace, since its image need not have Python.
        script = f"from socket import *; setdefaulttimeout(2); print(socket().connect_ex(({host!r}, {port})))"
        network = f"--network=container:{stack.container('balancer').id}"
        return docker("run", "--rm", network, "--entrypoint=python3", image, "-c", script) == "0"

    image = stack.container("frontend-1").image.id
    assert connects("frontend", 8000)
    assert not connects(stack.ip_addresses("nats")["bus"], 4222)
    assert not connects(stack.ip_addresses("worker")["bus"], 9000)


def test_down_lets_an_answer_finish_and_up_finds_responses_keys_and_models(stack):
    long = {"model": SMOL, "prompt": "Hello", "max_tokens": 400, "ignore_eos": True, "stream": True}
    assert succeeds(stack, "worker", "touch", "/models/downloaded")
    with stack.client() as client, ThreadPoolExecutor() as pool:
        stored = client.post("/v1/responses", json={"model": SMOL, "input": "[[[Kept.]]]"}).json()
        with client.stream("POST", "/v1/completions", json=long) as response:
            exits = {name: pool.submit(stack.container(name).wait) for name in ("balancer", *OURS)}
            down = pool.submit(stack.run, "down")
            assert b'"finish_reason":"length"' in response.read()
        down.result()
    assert {name: each.result()["StatusCode"] for name, each in exits.items()} == dict.fromkeys(exits, 0)

    stack.up()
    with stack.client() as client:
        assert client.get(f"/v1/responses/{stored['id']}").json()["output"] == stored["output"]
    assert succeeds(stack, "worker", "test", "-f", "/models/downloaded")


def test_a_key_can_be_added_in_a_folder_of_the_operators(open_cluster):
    with open_cluster(KEYS_FOLDER="./keys") as cluster:
        (cluster.folder / "keys").mkdir()
        (cluster.folder / "keys/keys.toml").touch()
        cluster.run("run", "--user", str(os.getuid()), "--rm", "-T", "keys", "add", "team-a")
        read = ["--entrypoint", "cat", "frontend-1", "/keys/keys.toml"]
        assert "team-a" in cluster.run("run", "--rm", "-T", "--no-deps", *read).stdout
