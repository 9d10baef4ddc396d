"""Real processes under a low limit on open files."""

import asyncio
import contextlib
import json
import resource
import socket
from urllib.parse import urlsplit

import httpx
import pytest

from bench.chaos.cases import Case
from bench.chaos.client import Client
from tests.support.cluster import TOKENBUS, Cluster
from tests.support.processes import try_get, wait_until
from tests.support.scrapes import Scrape

SOFT, HARD, ROOM = 64, 256, 128
LIMITED = ("prlimit", f"--nofile={SOFT}:{HARD}", *TOKENBUS)
ASK = {"model": "smol", "prompt": "Hello", "max_tokens": 1}
HANDSHAKE = (
    b"GET /responses HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\n"
    b"sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("limited")) as cluster:
        cluster.add_worker("--sim-step-ms", 200, "--max-num-seqs", HARD, command=LIMITED, wait=False)
        cluster.add_frontend(command=LIMITED)
        cluster.wait_for_model()
        yield cluster


@contextlib.contextmanager
def connections(cluster, count, first_bytes=b""):
    address = urlsplit(cluster.url)
    with contextlib.ExitStack() as stack:
        opened = []
        for _ in range(count):
            opened.append(stack.enter_context(socket.create_connection((address.hostname, address.port), 30)))
            opened[-1].sendall(first_bytes)
        yield opened


def refusals_and_surplus(frontend):
    scrape = Scrape(frontend)
    refusals = scrape.total("tokenbus_refusals_total", cause="too_many_connections")
    return refusals, scrape.total("tokenbus_surplus_connections_total")


def ask(cluster):
    return httpx.post(f"{cluster.url}/v1/completions", json=ASK, timeout=30)


def test_frontends_and_workers_raise_the_soft_limit_to_the_hard_one(limited):
    for process in (limited.frontend, limited.worker):
        assert resource.prlimit(process.pid, resource.RLIMIT_NOFILE) == (HARD, HARD)


async def test_past_the_limit_each_client_gets_a_whole_answer_or_a_503_and_none_a_reset(limited):
    body = json.dumps(ASK | {"max_tokens": 15, "stream": True}).encode()
    clients = [Client(limited.url) for _ in range(2 * HARD)]
    case = Case("/v1/completions", body, stream=True, has_one_choice=True)
    replies = await asyncio.gather(*(client.send(case) for client in clients))
    for client in clients:
        client.close()
    assert {(each.status, each.is_whole) for each in replies} == {(200, True), (503, True)}
    answers = [b"".join(each.chunks) for each in replies if each.status == 200]
    assert len(answers) >= ROOM
    assert all(answer.endswith(b"data: [DONE]\n\n") for answer in answers)


def test_a_full_frontend_says_so_stays_healthy_and_reconnects_to_nats(limited):
    frontend = limited.frontend
    before = refusals_and_surplus(frontend)
    with connections(limited, 2 * HARD, b"POST /v1/completions HTTP/1.1\r\n") as opened:
        refusal = httpx.post(f"{limited.url}/v1/messages", json=ASK, timeout=30)
        assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
        assert refusal.json()["type"] == "error"
        assert opened[ROOM].recv(100).startswith(b"HTTP/1.1 503")
        for url in (frontend.url, frontend.admin_url):
            assert try_get(f"{url}/health")
            assert try_get(f"{url}/ready")
        limited.restart_nats()
        frontend.wait_for_log("Reconnected to NATS")
        refusals, surplus = refusals_and_surplus(frontend)
        assert refusals == before[0] + 1
        assert surplus > before[1] + 2 * HARD - ROOM
    assert f"Shedding load: the limit of {HARD} open files allows {ROOM} connections" in frontend.log
    wait_until(lambda: ask(limited).status_code == 200, "an answer", timeout=30)


def test_idle_connections_make_way_for_new_clients(limited):
    with connections(limited, ROOM, b"GET /health HTTP/1.1\r\n\r\n"):
        assert ask(limited).status_code == 503
        wait_until(lambda: ask(limited).status_code == 200, "an answer", timeout=30)


def test_websockets_count_as_connections_and_idle_ones_make_way(limited):
    with connections(limited, ROOM, HANDSHAKE) as opened:
        assert opened[0].recv(12) == b"HTTP/1.1 101"
        assert ask(limited).status_code == 503
        wait_until(lambda: ask(limited).status_code == 200, "an answer", timeout=30)
