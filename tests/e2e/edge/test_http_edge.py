"""Browsers, slow clients and old proxies."""

import contextlib
import json
import select
import socket
import time

import pytest

from tests.support.every_route import objects_in
from tests.support.keys import bearer, secret_of
from tests.support.processes import DEADLINE_SECONDS

ORIGIN = {"origin": "https://app.example"}
KEY = f"x-api-key: {secret_of('a')}\r\n"
POST = "POST /v1/messages HTTP/1.1\r\nhost: x\r\n"


def talk(site, opening, drip=""):
    """All that the impatient frontend sends before it hangs up, while `drip` is sent again and again."""
    received, deadline = b"", time.monotonic() + DEADLINE_SECONDS
    port = int(site.frontends[1].url.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)) as client, contextlib.suppress(ConnectionError):
        client.sendall(opening.encode())
        while True:
            assert time.monotonic() < deadline, "the connection was never closed"
            if not select.select([client], [], [], 0.07)[0]:
                client.sendall(drip.encode())
            elif data := client.recv(65536):
                received += data
            else:
                break
    return received.decode()


@pytest.mark.parametrize(
    ("rest", "drip"),
    [("content-length: 9999\r\n\r\n{", ""), ("transfer-encoding: chunked\r\n\r\n", "1\r\n \r\n")],
)
def test_a_stalled_or_endless_body_gets_a_408_in_its_dialects_shape(site, rest, drip):
    head, _, body = talk(site, POST + KEY + rest, drip).partition("\r\n\r\n")
    assert head.startswith("HTTP/1.1 408")
    assert json.loads(body)["type"] == "error"


@pytest.mark.parametrize(
    ("opening", "drip", "statuses"),
    [
        ("", "", []),
        ("", "\r\n", [408]),
        (POST, "a: b\r\n", [408]),
        ("GET /health HTTP/1.1\r\n\r\nGET /hea", "", [200, 408]),
        (POST + "content-length: 9999\r\n\r\n", " ", [401]),
        (POST + "content-length: 1\r\n\r\n", "\n", [401]),
        (POST + "a: " + "b" * 2**19, "", [431]),
    ],
    ids=["silent", "blank lines", "slow head", "second head", "refused body", "after it", "huge head"],
)
def test_no_connection_is_held_open_by_a_request_that_never_arrives(site, opening, drip, statuses):
    assert [int(reply[:3]) for reply in talk(site, opening, drip).split("HTTP/1.1 ")[1:]] == statuses


def test_an_http_1_0_stream_has_no_chunks_and_may_outlast_the_timeout(site):
    body = json.dumps({"prompt": [1], "max_tokens": 700, "stream": True})
    request = f"POST /v1/completions HTTP/1.0\r\n{KEY}content-length: {len(body)}\r\n\r\n{body[:-1]}"
    head, _, events = talk(site, request, "}").partition("\r\n\r\n")
    assert "transfer-encoding" not in head
    assert all(line.startswith(("data: ", ":")) for line in events.split("\n") if line)
    assert objects_in(events)[-1]["choices"][0]["finish_reason"] == "length"
    assert events.endswith("data: [DONE]\n\n")


def test_a_preflight_needs_no_key_and_allows_only_the_given_origin(site, http):
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "x-api-key, x-b"}
    allowed = http.options(f"{site.url}/v1/messages", headers=ORIGIN | asking)
    assert allowed.status_code == 204
    assert allowed.headers["access-control-allow-origin"] == ORIGIN["origin"]
    assert allowed.headers["access-control-allow-headers"] == "x-api-key, x-b"
    other = http.options(f"{site.url}/v1/messages", headers={"origin": "https://app.example.org"} | asking)
    assert "access-control-allow-origin" not in other.headers


@pytest.mark.parametrize(
    ("key", "fields", "status"),
    [("a", {}, 200), ("a", {"stream": True}, 200), ("a", {"n": 0}, 400), ("x", {}, 401)],
)
def test_a_page_may_read_answers_streams_and_errors(site, http, key, fields, status):
    reply = http.post(
        f"{site.url}/v1/completions", headers=ORIGIN | bearer(key), json={"prompt": [1], **fields}
    )
    assert reply.status_code == status
    assert reply.headers["access-control-allow-origin"] == ORIGIN["origin"]
    exposed = "retry-after, x-request-id, request-id, x-tokenbus-repairs, x-tokenbus-weight-version"
    assert reply.headers["access-control-expose-headers"] == exposed
    assert reply.headers["vary"] == "origin"


def test_browsers_are_not_let_in_by_default(sim_cluster, http):
    reply = http.get(f"{sim_cluster.url}/v1/models", headers=ORIGIN)
    assert not [name for name in reply.headers if name.startswith("access-control")]
