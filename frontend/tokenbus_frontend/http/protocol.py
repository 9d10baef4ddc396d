"""uvicorn's HTTP protocol, on a `Connection` and with bounds on how a request may arrive."""

import asyncio
import math
from typing import Any, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.room import Room
from tokenbus_frontend.request.memory import Claim, Memory, unlimited_claim

# Bytes in a row that are not body: a head, or trailers. The parser would keep any amount. One read is less.
_LONGEST_HEAD = 512 * 1024
_USUAL_HEAD = 8 * 1024
_MOST_HEADERS = 256
# Requests sent ahead on one connection. One read can hold thousands, and each is kept until its turn.
_MOST_PIPELINED = 128
# Long heads come before any key is checked, so they share memory as one. No key has this name.
_STRANGERS = "\0"
_PARTING_SECONDS = 1
_NOT_HTTP = "Invalid HTTP request received."


class _Refusal(Exception):
    """Stops the parser. Its argument is the status."""


class HttpProtocol(HttpToolsProtocol):
    """A request has `timeout` seconds from its first byte to its last. One that comes whole sets no timer."""

    def __init__(
        self, timeout: float, room: Room | None = None, memory: Memory | None = None, **uvicorns: Any
    ) -> None:
        super().__init__(**uvicorns)
        self._room = room
        self._timeout = timeout
        self._timer: asyncio.TimerHandle | None = None
        # When to close it for being idle. Its timer may be set for sooner, and is then set again.
        self._idle_until = self._idle_timer_at = math.inf
        # The request that the latest read completed, if any.
        self._whole_scope: object = None
        self._head_bytes = 0
        self._head_claim = unlimited_claim() if memory is None else Claim(memory, _STRANGERS)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._connection = Connection(transport, self.flow)
        self.transport = cast(asyncio.Transport, self._connection)
        self.app_state = {**self.app_state, "connection": self._connection}
        self._close_if_silent_for(self._timeout)
        if self._room is not None:
            self._room.enter(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.timeout_keep_alive_task is not None:
            self.timeout_keep_alive_task.cancel()
        self._stop_timer()
        if self._room is not None:
            self._room.leave(self)
        self._head_claim.shrink(self._head_claim.size)
        self._connection.lose()
        self._connection.successor = None

    def data_received(self, data: bytes) -> None:
        if self._connection.successor is not None:
            self._connection.successor.feed(data)
            return
        self._whole_scope, self._idle_until = None, math.inf
        self._head_bytes += len(data)
        try:
            self._parse(data)
        except HttpParserError as error:
            if isinstance(error.__context__, _Refusal):
                self._hang_up(error.__context__.args[0])
                return
            self.logger.warning(_NOT_HTTP)
            self.send_400_response(_NOT_HTTP)
            return
        if self.scope is not None and self.scope is self._whole_scope:
            if self.cycle.response_complete:
                # The end of a body that was refused unread. uvicorn would now wait for ever.
                self._close_if_silent_for(self._timeout)
        elif self._head_bytes > _LONGEST_HEAD or len(self.headers or ()) > _MOST_HEADERS:
            self._hang_up(431)
        elif self._head_bytes > _USUAL_HEAD and not self._claim_for_head(self._head_bytes):
            self.turn_out()
        elif self._timer is None:
            self._timer = self.loop.call_later(self._timeout, self._time_out)

    def on_headers_complete(self) -> None:
        if len(self.headers) > _MOST_HEADERS or len(self.pipeline) >= _MOST_PIPELINED:
            raise _Refusal(431)
        if self._head_bytes > _USUAL_HEAD:
            size = len(self.url) + sum([len(name) + len(value) for name, value in self.headers])
            if size > _USUAL_HEAD and not self._claim_for_head(size):
                raise _Refusal(503)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._whole_scope, self._head_bytes = self.scope, 0
        if self._timer is not None:
            self._stop_timer()
        super().on_message_complete()
        if self._connection.is_surplus and self.cycle is not None:
            # No sooner, or the reset that an unread body draws could overtake the refusal.
            self.cycle.keep_alive = False

    def on_response_complete(self) -> None:
        """uvicorn would set a timer here, and cancel it at the next request."""
        if self.pipeline:
            super().on_response_complete()
        elif not self._connection.is_closing():
            self.flow.resume_reading()
            self._close_if_silent_for(self.timeout_keep_alive)

    def shutdown(self) -> None:
        """A client that was promised keep-alive may send again the moment that its reply ends.

        Closing then, as uvicorn does, would reset that request. Its reply is the last, and says so.
        """
        self._connection.is_draining = True
        self.retire(within=_PARTING_SECONDS)
        self.timeout_keep_alive = _PARTING_SECONDS
        self.close_if_idle_for(_PARTING_SECONDS)

    def give_up_on_body(self) -> None:
        """If one is arriving. Its route answers, in its dialect's shape: see `read_body`."""
        if (cycle := self.cycle) is not None and cycle.more_body and not cycle.response_complete:
            self._connection.is_overdue = True
            cycle.keep_alive = False
            cycle.message_event.set()

    def set_surplus(self, is_surplus: bool) -> None:
        self._connection.is_surplus = is_surplus

    def close_if_idle_for(self, seconds: float) -> None:
        """Counted from the first call that finds it idle, so that requests need not note the time."""
        if self._connection.successor is not None:
            self._connection.successor.close_if_idle_for(seconds)
        if self.loop.time() + seconds < self._idle_until < math.inf:
            self._close_if_silent_for(seconds)

    def turn_out(self) -> None:
        self._hang_up(503, b"retry-after: 1\r\n")

    def _claim_for_head(self, size: int) -> bool:
        """Until the connection ends, since uvicorn keeps the last head. It copies a URL twice."""
        return (more := 3 * size - self._head_claim.size) <= 0 or self._head_claim.try_to_grow(more)

    def _parse(self, data: bytes | memoryview) -> None:
        """The parser stops at an offer to change protocols, such as `Upgrade: h2c`. We read on."""
        while True:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserUpgrade as stop:
                data = memoryview(data)[stop.args[0] :]
            if self._should_upgrade():
                self._parse_head_again_without_offer()

    def _should_upgrade(self) -> bool:
        """If so, uvicorn leaves the request to us. We need that when the parser would skip its body."""
        headers = dict(self.headers)
        has_body = b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"
        return has_body and self.scope["method"] != "CONNECT"

    def _parse_head_again_without_offer(self) -> None:
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        lines = [b"%b %b HTTP/%b" % (method, self.url, version)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        # After `Connection: close`, the old one would take nothing more.
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self.parser.feed_data(b"\r\n".join(lines) + b"\r\n\r\n")

    def _time_out(self) -> None:
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            self._hang_up(408)
        elif self.pipeline or not cycle.more_body or self._connection.has_earned_time:
            # An earlier request on this connection is still being answered, or an upload goes well.
            self._connection.has_earned_time = False
            self._timer = self.loop.call_later(self._timeout, self._time_out)
        else:
            self.give_up_on_body()

    def _hang_up(self, status: int, headers: bytes = b"") -> None:
        cycle = self.cycle
        if cycle is None or (cycle.response_complete and cycle.scope is not self.scope):
            head = STATUS_LINE[status] + headers
            self.transport.write(head + b"content-length: 0\r\nconnection: close\r\n\r\n")
        self.transport.close()

    def _close_if_silent_for(self, seconds: float) -> None:
        self._idle_until = self.loop.time() + seconds
        if self._idle_until < self._idle_timer_at:
            self._set_idle_timer()

    def _unset_keepalive_if_required(self) -> None:
        self._idle_until = math.inf

    def _set_idle_timer(self) -> None:
        if self.timeout_keep_alive_task is not None:
            self.timeout_keep_alive_task.cancel()
        self._idle_timer_at = self._idle_until
        if self._idle_until < math.inf:
            self.timeout_keep_alive_task = self.loop.call_at(self._idle_until, self._close_if_still_idle)

    def _close_if_still_idle(self) -> None:
        if self._idle_until <= self._idle_timer_at:
            self.transport.close()
        else:
            self._set_idle_timer()

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
