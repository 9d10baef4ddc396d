"""What clients get from the load balancer, with the simulator behind it."""

import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from types import SimpleNamespace

import httpx
import openai
import pytest

from tests.support.compose_cluster import FRONTENDS
from tests.support.container_faults import kill_and_start, paused
from tests.support.hub import SMOL
from tests.support.processes import DEADLINE_SECONDS, wait_until
from tests.support.scrapes import Scrape
from tests.support.sockets import open_socket, take_turn
from tests.support.steady_load import SteadyLoad
from tests.support.work import resumed_events
from tokenbus_frontend.dialects.batches.files import MOST_BYTES
from tokenbus_frontend.settings import FrontendSettings

LONG = {"model": SMOL, "prompt": "Hello", "max_tokens": 8000, "ignore_eos": True}


@pytest.fixture
def client(stack):
    with stack.client() as client:
        yield client


def received(stack, name):
    return stack.container(name).logs().count(b"Received request")


def running(stack):
    return stack.status()["models"][SMOL]["running"]


def test_a_stream_is_not_buffered(stack, client):
    with client.stream("POST", "/v1/completions", json=LONG | {"stream": True}) as response:
        lines = (line for line in response.iter_lines() if line)
        next(lines)
        with paused(stack, "worker"):
            # These few bytes fill no buffer, so one would hold them until the request had timed out.
            assert any(line.startswith(":") for line in lines)
        assert '"choices"' in next(line for line in lines if line.startswith("data: "))


def test_a_hang_up_reaches_the_worker(stack, client):
    with client.stream("POST", "/v1/completions", json=LONG | {"stream": True}):
        wait_until(lambda: running(stack) == 1, "the worker to start")
    wait_until(lambda: running(stack) == 0, "the worker to stop", timeout=60)


def test_a_websocket_passes_and_stays_with_its_frontend(stack):
    ask = {"model": SMOL, "input": "[[[Hello]]]", "store": False}
    with open_socket(stack.url, {"Authorization": f"Bearer {stack.key}"}) as connection:
        first = take_turn(connection, **ask)["response"]
        assert take_turn(connection, **ask, previous_response_id=first["id"])["type"] == "response.completed"


def test_a_request_without_a_key_is_refused_before_its_body_is_read(stack):
    url = httpx.URL(stack.url)
    with socket.create_connection((url.host, url.port), DEADLINE_SECONDS) as connection:
        connection.sendall(b"POST /v1/completions HTTP/1.1\r\nHost: a\r\nContent-Length: 9000000\r\n\r\n{")
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_a_refusal_is_not_lost_behind_a_large_body(client):
    for _ in range(10):
        response = client.post(
            "/v1/completions", content=b" " * 2**23, headers={"Authorization": "Bearer old"}
        )
        assert response.status_code == 401


def test_the_balancer_takes_any_body_that_a_frontend_would(client):
    largest = f'{{"model": "{SMOL}", "prompt": "Hi", "max_tokens": 1}}'.ljust(FrontendSettings.max_body_bytes)
    assert client.post("/v1/completions", content=largest).status_code == 200
    refusal = client.post("/v1/completions", content=largest + " ")
    assert (refusal.status_code, refusal.json()["error"]["type"]) == (413, "invalid_request_error")


def test_the_balancer_takes_the_largest_file(client):
    reply = client.post("/v1/files", files={"file": b"x" * MOST_BYTES}, data={"purpose": "batch"})
    assert reply.json()["bytes"] == MOST_BYTES
    assert client.delete(f"/v1/files/{reply.json()['id']}").json()["deleted"]


def test_a_background_stream_goes_on_when_its_frontend_is_killed(stack):
    client = openai.OpenAI(base_url=f"{stack.url}/v1", api_key=stack.key)
    body = {"model": SMOL, "input": "Go on", "max_output_tokens": 400, "temperature": 0}
    undisturbed = client.responses.create(**body)
    with client.responses.create(**body, background=True, stream=True) as stream:
        seen = list(islice(stream, 30))
    [holder] = [
        name
        for name in FRONTENDS
        if Scrape(SimpleNamespace(admin_url=stack.address(name))).total("tokenbus_work_running")
    ]
    kill_and_start(stack, holder)
    events = resumed_events(client, seen)
    assert "".join(getattr(each, "delta", "") for each in events) == undisturbed.output_text
    assert events[-1].response.usage.total_tokens == undisturbed.usage.total_tokens
    assert any(f"{seen[0].response.id}: resumed".encode() in stack.container(n).logs() for n in FRONTENDS)


def test_paths_and_errors_pass_unchanged(client):
    assert client.get("/v1/models/" + SMOL.replace("/", "%2F")).json()["id"] == SMOL
    assert (
        "absent" in client.post("/v1/completions", json=LONG | {"model": "absent"}).json()["error"]["message"]
    )
    assert [client.get(path).status_code for path in ("/metrics", "/fleet", "/.probe")] == [404] * 3


def test_no_request_fails_while_each_frontend_is_replaced_in_turn(stack):
    with SteadyLoad(stack.url, stack.key, SMOL) as load:
        for name in FRONTENDS:
            load.wait_for_more()
            stack.run("up", "--wait", "--no-deps", "--force-recreate", name)
        wait_until(lambda: all(received(stack, each) > 20 for each in FRONTENDS) or load.failures, "both")
    assert load.failures == []


def test_a_post_is_never_sent_twice_and_with_no_frontend_clients_are_told_to_come_back(stack, client):
    before = {name: received(stack, name) for name in FRONTENDS}

    def takers():
        return [name for name in FRONTENDS if received(stack, name) > before[name]]

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(client.post, "/v1/completions", json=LONG)
        (taker,) = wait_until(takers, "a frontend to take it")
        stack.container(taker).kill()
        assert answer.result().status_code == 502
    assert answer.result().json()["error"]["message"] == "The frontend did not answer"
    assert takers() == [taker]

    stack.run("kill", *FRONTENDS)
    response = client.post("/v1/completions", json=LONG)
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert response.json()["error"]["message"] == "No frontend is ready"
    balancer = stack.container("balancer")
    assert balancer.exec_run(balancer.attrs["Config"]["Healthcheck"]["Test"][1:]).exit_code != 0
    stack.up()
