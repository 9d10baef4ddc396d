"""Writing a response over ASGI."""

from collections.abc import Iterator
from typing import Any

import orjson
from starlette.responses import PlainTextResponse, Response
from starlette.types import Send

from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.visit import Headers, Visit
from tokenbus_frontend.request.errors import BUDGET_SPENT, ApiError
from tokenbus_frontend.request.offload import wait_for_turn
from tokenbus_frontend.request.pieces import PIECE_BYTES, Gaps


class Writer:
    __slots__ = ("_connection", "_is_chunked", "_send", "visit")

    def __init__(self, send: Send, visit: Visit) -> None:
        self.visit = visit
        self._send = send
        self._connection = Connection.of(visit.scope)
        self._is_chunked = True

    async def response(self, response: Response) -> None:
        await self._start(response.status_code, response.raw_headers)
        await self._send({"type": "http.response.body", "body": response.body})

    async def json(self, content: object, status: int = 200, headers: Headers | None = None) -> None:
        gaps = Gaps()
        body = orjson.dumps(content, gaps.stand_in)
        if gaps:
            await self.json_pieces(gaps.fill(body))
            return
        own = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        if len(body) > PIECE_BYTES and status == 200:
            self.visit.claim.grow_now(len(body))
        await self._start(status, own + headers if headers else own)
        # In pieces, so that the request keeps its claim until a slow reader has nearly all.
        last = (len(body) - 1) // PIECE_BYTES * PIECE_BYTES
        for start in range(0, last, PIECE_BYTES):
            piece = body[start : start + PIECE_BYTES]
            await self._send({"type": "http.response.body", "body": piece, "more_body": True})
        await self._send({"type": "http.response.body", "body": body[last:]})

    async def whole(self, content: dict[str, Any] | str | Iterator[bytes]) -> None:
        if isinstance(content, dict):
            await self.json(content)
        elif isinstance(content, str):
            await self.response(PlainTextResponse(content))
        else:
            await self.json_pieces(content)

    async def json_pieces(self, pieces: Iterator[bytes]) -> None:
        """Other requests get a turn after each piece, and a slow client leaves the rest unrendered."""
        last, is_single = b"", True
        for piece in pieces:
            if piece and last:
                if is_single:
                    await self.start_stream("application/json")
                    is_single = False
                self.write_now(last)
                await self.drain()
            last = piece or last
            await wait_for_turn()
        await (self.json(orjson.Fragment(last)) if is_single else self.end_stream(last))

    async def error(self, error: ApiError, content: object) -> None:
        headers = [] if error.retry_after is None else [(b"retry-after", b"%d" % error.retry_after)]
        if error.code == BUDGET_SPENT:
            # OpenAI's and Anthropic's SDKs heed it.
            headers.append((b"x-should-retry", b"false"))
        await self.json(content, error.status, headers)

    async def start_stream(self, media_type: str) -> None:
        headers = [
            (b"content-type", media_type.encode()),
            (b"cache-control", b"no-cache"),
            (b"x-accel-buffering", b"no"),
        ]
        scope, headers = self.visit.scope, self._head(200, headers)
        if scope["http_version"] == "1.0" or scope["method"] == "HEAD":
            # The stream ends with the connection, or has no body.
            self._is_chunked = False
            self._connection.announce_no_chunks(self._send)
        elif self._connection.start_chunks(self._send, headers):
            return
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})

    def write_now(self, data: bytes) -> bool:
        """Write a stream's next chunk, which is not empty. False means that the client is behind: `drain`.

        Not through ASGI: waking the request's task for each token costs as much as all other work on it.
        """
        if self._is_chunked:
            return self._connection.write(b"%x\r\n%b\r\n" % (len(data), data))
        return self.visit.scope["method"] == "HEAD" or self._connection.write(data)

    async def drain(self) -> None:
        await self._connection.drain()

    async def end_stream(self, data: bytes, error: ApiError | None = None) -> None:
        self.visit.error = error
        if not self._is_chunked:
            self.write_now(data)
            data = b""
        await self._send({"type": "http.response.body", "body": data})

    async def _start(self, status: int, headers: Headers) -> None:
        await self._send(
            {"type": "http.response.start", "status": status, "headers": self._head(status, headers)}
        )

    def _head(self, status: int, headers: Headers) -> Headers:
        """Notes the status, and adds the headers that any reply to this request has."""
        self.visit.status = status
        headers = headers + self.visit.reply_headers
        if (generation := self.visit.generation) and (version := generation.order.weight_version):
            headers.append((b"x-tokenbus-weight-version", version.encode()))
        return headers
