"""A WebSocket's turns get the keys, limits, records and failover of any request."""

import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.cluster import Cluster
from tests.support.keys import bearer, entry, secret_of
from tests.support.processes import wait_until
from tests.support.scrapes import Scrape, wait_for_total
from tests.support.sockets import create, next_event, open_socket, refusal, rest_of_turn, take_turn

LIMIT = 4096
KEYS = entry("a") + entry("twice", requests_per_minute=2) + entry("single", max_concurrent=1)
LONG = {"input": "Hi", "max_output_tokens": 8000, "ignore_eos": True}
MEDIUM = LONG | {"max_output_tokens": 200}
PACE = ("--sim-step-ms", 10)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Its tests may end any frontend but the first, and must leave one worker."""
    with Cluster(tmp_path_factory.mktemp("sockets")) as cluster:
        cluster.keys, cluster.usage = cluster.folder / "keys.toml", cluster.folder / "usage.jsonl"
        cluster.keys.write_text(KEYS + entry("revoked"))
        template = cluster.folder / "template.json"
        template.write_text(json.dumps({"model": "smol", "max_tokens": 2}))
        cluster.options = ["--api-keys", cluster.keys, "--request-template", template]
        cluster.add_worker(*PACE, wait=False)
        limits = ["--max-body-bytes", LIMIT, "--body-timeout-seconds", 1]
        records = ["--usage-log", cluster.usage, "--enable-log-requests"]
        cluster.add_frontend(*cluster.options, *limits, *records, "--cors-origin", "https://app.example")
        cluster.wait_for_model(key=secret_of("a"))
        yield cluster
        assert "Traceback" not in cluster.frontend.log


def closing_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        next_event(socket)
    return closed.value.rcvd.code


def handshake_status(url, headers, **options):
    try:
        with open_socket(url, headers, **options) as socket:
            return socket.response.status_code
    except InvalidStatus as refused:
        return refused.response.status_code


def test_a_handshake_needs_a_key_and_from_a_browser_an_allowed_origin(own):
    assert [handshake_status(own.url, headers) for headers in (None, bearer("unknown"))] == [401, 401]
    origins = {own.url: 101, "https://app.example": 101, "https://other.example": 403, "null": 403}
    assert {each: handshake_status(own.url, bearer("a"), origin=each) for each in origins} == origins


def test_each_turn_is_templated_limited_logged_billed_and_counted(own):
    with open_socket(own.url, bearer("twice")) as socket:
        responses = [take_turn(socket, input="Hi")["response"] for _ in range(2)]
        refused = take_turn(socket, input="Hi", stream_id="lane")
    assert [(each["model"], each["usage"]["output_tokens"]) for each in responses] == [("smol", 2)] * 2
    assert (*refusal(refused), refused["stream_id"]) == (429, "rate_limit_exceeded", "lane")
    assert int(refused["headers"]["retry-after"]) > 0

    def records():
        return [json.loads(line) for line in own.usage.read_text().splitlines() if '"twice"' in line]

    wait_until(lambda: len(records()) == 3, "a record for each turn")
    billed = [(each["response_id"], each["status"], each["completion_tokens"]) for each in records()]
    assert billed == [*[(each["id"], 200, 2) for each in responses], (None, 429, 0)]
    assert all(f"Received request {each['id']}" in own.frontend.log for each in responses)
    assert Scrape(own.frontend).total("tokenbus_requests_total", route="/v1/responses", status="429") == 1


def test_a_revoked_key_ends_its_connections(own):
    with open_socket(own.url, bearer("revoked")) as socket:
        assert "response" in take_turn(socket, input="Hi")
        own.keys.write_text(KEYS)
        wait_until(lambda: handshake_status(own.url, bearer("revoked")) == 401, "the key to be revoked")
        assert refusal(take_turn(socket, input="Hi")) == (401, "invalid_api_key")
        assert closing_code(socket) == 1008


@pytest.mark.parametrize("is_polite", [True, False])
def test_only_a_running_turn_takes_a_slot_and_a_hang_up_stops_the_engine(own, is_polite):
    # With a full queue of events, the client would not read the echo of its closing frame.
    key = bearer("single")
    with open_socket(own.url, key) as idle, open_socket(own.url, key, max_queue=None) as busy:
        create(busy, **LONG)
        wait_for_total(own.worker, "tokenbus_worker_running_jobs", 1)
        assert refusal(take_turn(idle, input="Hi")) == (429, "concurrency_limit_exceeded")
        busy.close() if is_polite else busy.close_socket()
        wait_for_total(own.worker, "tokenbus_worker_running_jobs", 0)
        assert "response" in take_turn(idle, input="Hi")
        busy.close_socket()


def test_a_message_has_the_size_and_the_time_of_a_body(own):
    largest = json.dumps({"type": "response.create", "input": "Hi"}).ljust(LIMIT)
    with open_socket(own.url, bearer("a")) as socket:
        for _ in range(4):
            socket.send(largest)
        assert all("response" in rest_of_turn(socket)[-1] for _ in range(4))
        socket.send(largest + " ")
        assert closing_code(socket) == 1009
    with open_socket(own.url, bearer("a")) as socket:
        socket.socket.sendall(b"\x81\x85" + b"mask" + b"1")
        assert closing_code(socket) == 1001


def test_a_conversation_larger_than_a_body_is_not_remembered(own):
    with open_socket(own.url, bearer("a")) as socket:
        previous = None
        for _ in range(2):
            previous = take_turn(socket, input="Hi " * 800, previous_response_id=previous)["response"]["id"]
        forgotten = take_turn(socket, input="Hi", previous_response_id=previous)
    assert refusal(forgotten) == (400, "previous_response_not_found")


def test_a_drain_closes_idle_sockets_and_lets_a_turn_finish(own):
    frontend = own.add_frontend(*own.options, "--lame-duck-seconds", 0)
    with open_socket(frontend.url, bearer("a")) as idle, open_socket(frontend.url, bearer("a")) as busy:
        create(busy, **MEDIUM)
        next_event(busy)
        frontend.terminate()
        assert closing_code(idle) == 1012
        assert rest_of_turn(busy)[-1]["response"]["usage"]["output_tokens"] == 200
        assert closing_code(busy) == 1012
    assert frontend.wait() == 0


def test_a_turn_that_outlasts_the_drain_ends_with_one_failure(own):
    frontend = own.add_frontend(*own.options, "--drain-seconds", 0.5)
    with open_socket(frontend.url, bearer("a")) as socket:
        create(socket, **LONG)
        first = next_event(socket)
        frontend.terminate()
        events = [first, *rest_of_turn(socket)]
        assert closing_code(socket) == 1012
    assert events[-1]["type"] == "response.failed"
    assert [each["sequence_number"] for each in events] == list(range(len(events)))


def test_a_turn_survives_its_worker(own):
    with open_socket(own.url, bearer("a")) as socket:
        expected = take_turn(socket, **MEDIUM)["response"]["output"][0]["content"]
        create(socket, **MEDIUM)
        while next_event(socket)["type"] != "response.output_text.delta":
            pass
        own.worker.kill()
        own.add_worker("--sim-step-ms", 0, wait=False)
        assert rest_of_turn(socket)[-1]["response"]["output"][0]["content"] == expected
    assert Scrape(own.frontend).total("tokenbus_failovers_total") >= 1
