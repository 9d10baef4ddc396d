"""HTTP as clients speak it: offers of HTTP/2, compressed bodies and halves of emoji."""

import gzip
import http.client
import json
import socket

import httpx
import pytest

from tests.support.every_route import SPEAKERS, body_for, objects_in, speaker_for
from tests.support.processes import DEADLINE_SECONDS
from tokenbus_frontend.settings import FrontendSettings

BODY = json.dumps({"model": "smol", "prompt": "[[[Hello]]]"}).encode()
H2C = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}


def post(cluster, content, encoding):
    return httpx.post(
        f"{cluster.url}/v1/completions", content=content, headers={"content-encoding": encoding}
    )


@pytest.mark.parametrize(
    "body", [BODY, [BODY[:9], BODY[9:]], BODY.ljust(2**20)], ids=["whole", "chunked", "large"]
)
@pytest.mark.parametrize("offer", ["h2c", "websocket"])
def test_a_post_that_offers_an_upgrade_is_served_and_keeps_its_connection(sim_cluster, body, offer):
    client = http.client.HTTPConnection(sim_cluster.url.removeprefix("http://"), timeout=DEADLINE_SECONDS)
    client.connect()
    client.auto_open = False
    for headers in (H2C | {"Upgrade": offer}, {}, H2C | {"Connection": "upgrade, close"}):
        client.request("POST", "/v1/completions", body, headers)
        assert json.load(client.getresponse())["choices"][0]["text"] == "Hello"
    client.close()


def test_requests_that_share_a_packet_with_an_offer_are_all_answered(sim_cluster):
    offer = b"connection: upgrade\r\nupgrade: h2c\r\n"
    get = b"GET /health HTTP/1.1\r\n%b\r\n"
    ask = b"POST /v1/completions HTTP/1.1\r\n%bcontent-length: %d\r\n\r\n%b" % (offer, len(BODY), BODY)
    with socket.create_connection(("127.0.0.1", httpx.URL(sim_cluster.url).port), DEADLINE_SECONDS) as client:
        client.sendall(get % offer + ask + ask + get % b"connection: close\r\n")
        replies = client.makefile("rb").read()
    assert (replies.count(b"HTTP/1.1 200"), replies.count(b'"Hello"')) == (4, 2)


@pytest.mark.parametrize(
    ("encoding", "content"),
    [("gzip", gzip.compress(BODY)), ("X-GZIP", gzip.compress(BODY)), ("identity", BODY)],
    ids=range(3),
)
def test_a_body_may_be_gzipped(sim_cluster, encoding, content):
    assert post(sim_cluster, content, encoding).json()["choices"][0]["text"] == "Hello"


def test_the_body_limit_holds_for_what_gzip_decodes_to(sim_cluster):
    largest = BODY.ljust(FrontendSettings.max_body_bytes)
    replies = [post(sim_cluster, gzip.compress(body, 1), "gzip") for body in (largest, largest + b" ")]
    assert [each.status_code for each in replies] == [200, 413]


@pytest.mark.parametrize(
    "content", [b"", BODY, gzip.compress(BODY)[:-1], gzip.compress(BODY) + b"x"], ids=range(4)
)
def test_broken_gzip_gets_a_400(sim_cluster, content):
    reply = post(sim_cluster, content, "gzip")
    assert (reply.status_code, reply.json()["error"]["message"][:14]) == (400, "Invalid gzip: ")


@pytest.mark.parametrize("encoding", ["br", "zstd", "deflate", "gzip, gzip"])
def test_any_other_encoding_gets_a_415_that_names_it(sim_cluster, encoding):
    reply = post(sim_cluster, BODY, encoding)
    assert reply.status_code == 415
    assert repr(encoding) in reply.json()["error"]["message"]


@pytest.mark.parametrize("path", SPEAKERS)
def test_half_an_emoji_is_read_as_the_replacement_character(agent_cluster, path):
    body = json.dumps(body_for(agent_cluster.url, path, "[[[a]]] \ufffd", False, model="agent"))
    replies = [
        httpx.post(agent_cluster.url + path, content=each) for each in (body, body.replace("ufffd", "ud83e"))
    ]
    whole, cut = (speaker_for(path).usage(objects_in(each.raise_for_status().text)) for each in replies)
    assert cut == whole
