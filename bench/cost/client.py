"""An HTTP client light enough to share a few cores with what it measures. It checks replies afterwards."""

import asyncio
import bisect
import itertools
import re
import time
from dataclasses import dataclass, field
from typing import cast

import httptools
import orjson

from bench.cost.prompts import Ask
from bench.cost.stacks import REQUEST_HEADERS

_HEAD = "POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
_HEAD += "".join(f"{name}: {value}\r\n" for name, value in REQUEST_HEADERS.items())
_TEXT = re.compile(rb'"content": ?"[^"]')


class WrongReply(Exception):
    """A figure that rests on this reply would be false."""


@dataclass
class Exchange:
    ask: Ask
    sent: float = 0.0
    status: int = 0
    parts: list[bytes] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return self.arrivals[-1] - self.sent

    def text_arrivals(self) -> list[float]:
        """When each event with text came. The event that only names the role has none."""
        ends = list(itertools.accumulate(map(len, self.parts)))
        texts = _TEXT.finditer(b"".join(self.parts))
        return [self.arrivals[bisect.bisect_left(ends, text.end())] for text in texts]

    def check(self) -> None:
        body, ask = b"".join(self.parts), self.ask
        events = [line[6:] for line in body.splitlines() if line.startswith(b"data: ")]
        if self.status != 200 or len(events) < 2 or events[-1] != b"[DONE]":
            raise WrongReply(f"Status {self.status}, and a reply that ends in {body[-300:]!r}")
        usage = orjson.loads(events[-2]).get("usage") or {}
        off_by = abs(usage.get("prompt_tokens", 0) / ask.prompt_tokens - 1)
        if off_by > ask.tolerance or usage.get("completion_tokens") != ask.completion_tokens:
            raise WrongReply(f"Expected {ask.prompt_tokens} + {ask.completion_tokens} tokens, got {usage}")
        # A few tokens have no text of their own, such as markers and parts of a character.
        if len(events) - 2 < 0.8 * ask.completion_tokens:
            raise WrongReply(f"{ask.completion_tokens} tokens came in only {len(events) - 2} events")


class Connection(asyncio.Protocol):
    @classmethod
    async def open(cls, port: int) -> "Connection":
        _, connection = await asyncio.get_running_loop().create_connection(cls, "127.0.0.1", port)
        return connection

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._answered: asyncio.Future[None] | None = None

    async def send(self, exchange: Exchange) -> Exchange:
        body = exchange.ask.body
        self._exchange, self._answered = exchange, asyncio.get_running_loop().create_future()
        exchange.sent = time.perf_counter()
        self._transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (_HEAD.encode(), len(body), body))
        await self._answered
        return exchange

    async def send_each(self, asks: list[Ask]) -> list[Exchange]:
        return [await self.send(Exchange(ask)) for ask in asks]

    def close(self) -> None:
        self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        if self._answered is not None and not self._answered.done():
            self._answered.set_exception(WrongReply(f"The connection ended early: {error}"))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._exchange.parts.append(body)
        self._exchange.arrivals.append(time.perf_counter())

    def on_message_complete(self) -> None:
        self._exchange.status = self._parser.get_status_code()
        if self._answered is not None and not self._answered.done():
            self._answered.set_result(None)
