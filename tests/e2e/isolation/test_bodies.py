"""What arrives, before it is a request."""

import asyncio
import gzip
import json
import socket
from collections import Counter

import httpx
import pytest

from tests.support.costs import MB, cost_to
from tests.support.keys import bearer, secret_of
from tests.support.processes import DEADLINE_SECONDS
from tokenbus_frontend.settings import FrontendSettings

SMALL = {"model": "agent", "prompt": "Hi", "max_tokens": 2}


def head(length, *lines):
    lines = ["POST /v1/completions HTTP/1.1", f"x-api-key: {secret_of('noisy')}", *lines]
    return "\r\n".join([*lines, f"content-length: {length}", "", ""]).encode()


async def connect(site):
    return await asyncio.open_connection("127.0.0.1", httpx.URL(site.url).port)


async def test_forty_waiting_uploads_stay_within_the_budget_and_another_key_is_served(site):
    body = memoryview(json.dumps({**SMALL, "ignored": "x" * 24 * MB}).encode())
    go_on, taken = asyncio.Event(), asyncio.Event()

    async def upload():
        reader, writer = await connect(site)
        writer.write(head(len(body)))
        for start in range(0, len(body) - 1, MB):
            writer.write(body[start : min(start + MB, len(body) - 1)])
            await writer.drain()
        taken.set()
        await go_on.wait()
        writer.write(body[-1:])
        status = (await reader.readline()).split()[1]
        writer.close()
        return status

    with cost_to(site.frontend) as cost:
        uploads = asyncio.gather(*[upload() for _ in range(40)])
        await taken.wait()
        async with httpx.AsyncClient(timeout=DEADLINE_SECONDS) as client:
            light = await client.post(f"{site.url}/v1/completions", json=SMALL, headers=bearer("light"))
        go_on.set()
        statuses = Counter(await uploads)
    assert (light.status_code, statuses) == (200, {b"200": 40})
    assert cost.added_bytes < FrontendSettings.request_memory_bytes


@pytest.mark.parametrize("part", [b"[],", b"0,", b'"":0,'], ids=["arrays", "numbers", "members"])
def test_a_small_gzipped_body_of_countless_parts_is_refused_before_it_is_parsed(site, part):
    body = gzip.compress(b'{"ignored": [' + part * (12 * MB // len(part)) + b"0]}", 1)
    with cost_to(site.frontend) as cost:
        headers = bearer("noisy") | {"content-encoding": "gzip"}
        reply = httpx.post(f"{site.url}/v1/completions", content=body, headers=headers)
    assert (reply.status_code, reply.json()["error"]["code"]) == (413, "request_too_large")
    assert cost.added_bytes < 40 * MB


@pytest.mark.parametrize(
    "sent",
    [b"GET /health HTTP/1.1\r\n" + b"a:\r\n" * 1000 + b"\r\n", b"GET /health HTTP/1.1\r\n\r\n" * 1000],
    ids=["headers", "pipelined requests"],
)
def test_a_connection_with_countless_parts_is_ended(site, sent):
    with socket.create_connection(("127.0.0.1", httpx.URL(site.url).port), DEADLINE_SECONDS) as client:
        client.sendall(sent)
        assert client.makefile("rb").read().count(b"HTTP/1.1 200") < sent.count(b"GET")
