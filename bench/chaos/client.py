"""An HTTP client that never retries, and is cheap enough to share two cores with the cluster."""

import asyncio
import time
from urllib.parse import urlsplit

import httptools

from bench.chaos.cases import Case
from bench.chaos.transcript import is_keep_alive

_REPLY_SECONDS = 90
_SLOW_READ_SECONDS = 0.4


class Exchange:
    """One reply as it arrives. The `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self.status = 0
        self.chunks: list[bytes] = []
        self.is_whole = False
        self.is_last = False
        self.failure = ""
        self.started = self._heard = time.monotonic()
        # The longest wait for an event, the first one included.
        self.pause = 0.0

    def on_header(self, name: bytes, value: bytes) -> None:
        self.is_last |= (name.lower(), value) == (b"connection", b"close")

    def on_body(self, chunk: bytes) -> None:
        self.chunks.append(chunk)
        if not is_keep_alive(chunk):
            now = time.monotonic()
            self.pause, self._heard = max(self.pause, now - self._heard), now

    def on_message_complete(self) -> None:
        self.is_whole = True


class Client:
    """Keeps one connection to one frontend."""

    def __init__(self, url: str, key: str = "") -> None:
        self._authorization = f"Authorization: Bearer {key}\r\n" if key else ""
        self._address = urlsplit(url)
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, case: Case, *, hang_up_after: float | None = None, slow: bool = False) -> Exchange:
        exchange = Exchange()
        try:
            async with asyncio.timeout(hang_up_after or _REPLY_SECONDS) as limit:
                await self._converse(case, exchange, slow)
        except (OSError, httptools.HttpParserError) as error:
            if not (hang_up_after and limit.expired()):
                exchange.failure = repr(error)
        finally:
            if not exchange.is_whole:
                self.close()
        return exchange

    def close(self) -> None:
        if self._streams is not None:
            self._streams[1].close()
            self._streams = None

    async def _converse(self, case: Case, exchange: Exchange, slow: bool) -> None:
        if self._streams is None:
            self._streams = await asyncio.open_connection(self._address.hostname, self._address.port)
        reader, writer = self._streams
        head = f"POST {case.path} HTTP/1.1\r\nHost: {self._address.netloc}\r\n{self._authorization}"
        head += f"Content-Type: {case.media_type}\r\nContent-Length: {len(case.body)}\r\n\r\n"
        writer.write(head.encode() + case.body)
        parser = httptools.HttpResponseParser(exchange)
        while not exchange.is_whole:
            if slow:
                writer.transport.pause_reading()  # type: ignore[attr-defined]
                await asyncio.sleep(_SLOW_READ_SECONDS)
                writer.transport.resume_reading()  # type: ignore[attr-defined]
            if not (data := await reader.read(2**16)):
                raise ConnectionError("the connection was cut")
            parser.feed_data(data)
            exchange.status = parser.get_status_code()
        if exchange.is_last:
            self.close()
