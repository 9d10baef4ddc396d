"""The HTTP protocol and the writer, on a real socket."""

import asyncio
import contextlib
import functools

import pytest

from tests.support.processes import DEADLINE_SECONDS
from tokenbus_frontend.http.protocol import HttpProtocol
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.http.writer import Writer
from tokenbus_protocol.process.web import WebServer, listen

BODY = b"3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n"
IDLE_SECONDS = 0.5


def streaming(*headers, pause=0):
    async def app(scope, receive, send):
        visit = Visit("/", scope)
        visit.reply_headers += headers
        writer = Writer(send, visit)
        await writer.start_stream("text/plain")
        writer.write_now(b"one")
        if scope["path"] == "/slow":
            await asyncio.sleep(pause)
        await writer.end_stream(b"two")

    return app


async def replies_of(app, *requests):
    """All that is sent until the server closes the connection, as it does once that is idle."""
    protocol = functools.partial(HttpProtocol, DEADLINE_SECONDS)
    server = WebServer(app, http=protocol, timeout_keep_alive=IDLE_SECONDS)
    with listen("127.0.0.1", 0) as listener:
        async with server.running(listener), asyncio.timeout(DEADLINE_SECONDS / 2):
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            with contextlib.closing(writer):
                received = b""
                for request in requests:
                    writer.write(b"%b HTTP/1.1\r\nhost: x\r\n\r\n" % request)
                    received += await reader.read(2**16)
                received += await reader.read()
    return [tuple(reply.split(b"\r\n\r\n", 1)) for reply in received.split(b"HTTP/1.1 ")[1:]]


def headers_in(head):
    return [line for line in head.split(b"\r\n") if not line.startswith(b"date:")]


async def test_a_streams_head_is_the_one_that_uvicorn_writes_behind_middleware():
    app = streaming((b"x-request-id", b"abc"))

    async def wrapped(scope, receive, send):
        await app(scope, receive, lambda message: send(message))

    [(own, own_body)], [(uvicorns, body)] = [await replies_of(each, b"GET /") for each in (app, wrapped)]
    assert headers_in(own) == headers_in(uvicorns)
    assert own_body == body == BODY


@pytest.mark.parametrize("value", [b"a\r\nset-cookie: b", b"a\nset-cookie: b", b"a\0set-cookie"])
async def test_a_header_cannot_add_a_line_to_a_streams_head(value):
    assert await replies_of(streaming((b"x-note", value)), b"GET /") == []


async def test_a_streamed_reply_to_head_has_no_body():
    replies = await replies_of(streaming(), b"HEAD /", b"GET /")
    assert [body for _, body in replies] == [b"", BODY]


async def test_the_idle_time_after_one_reply_does_not_cut_off_the_next():
    replies = await replies_of(streaming(pause=2 * IDLE_SECONDS), b"GET /", b"GET /slow")
    assert [body for _, body in replies] == [BODY, BODY]
