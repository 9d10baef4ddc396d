"""uvicorn's HTTP protocol, on a `Connection` and with bounds on how a request may arrive."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.room import Room

# Bytes in a row that are not body: a head, or trailers. The parser would keep any amount. One read is less.
_LONGEST_HEAD = 512 * 1024
_PARTING_SECONDS = 1


class HttpProtocol(HttpToolsProtocol):
    """A request has `timeout` seconds from its first byte to its last. One that comes whole sets no timer."""

    def __init__(self, timeout: float, room: Room | None = None, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._room = room
        self._timeout = timeout
        self._timer: asyncio.TimerHandle | None = None
        # The request that the latest read completed, if any.
        self._whole_scope: object = None
        self._head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._connection = Connection(transport, self.flow)
        self.transport = cast(asyncio.Transport, self._connection)
        self.app_state = {**self.app_state, "connection": self._connection}
        self._close_if_silent()
        if self._room is not None:
            self._room.enter(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unset_keepalive_if_required()
        self._stop_timer()
        if self._room is not None:
            self._room.leave(self)
        self._connection.is_lost = True
        if self._connection.on_lost is not None:
            self._connection.on_lost()

    def data_received(self, data: bytes) -> None:
        self._whole_scope = None
        self._head_bytes += len(data)
        super().data_received(data)
        if self.scope is not None and self.scope is self._whole_scope:
            if self.cycle.response_complete:
                # The end of a body that was refused unread. uvicorn would now wait for ever.
                self._close_if_silent()
        elif self._head_bytes > _LONGEST_HEAD:
            self._hang_up(431)
        elif self._timer is None:
            self._timer = self.loop.call_later(self._timeout, self._time_out)

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._whole_scope, self._head_bytes = self.scope, 0
        self._stop_timer()
        super().on_message_complete()
        if self._connection.is_surplus:
            # No sooner, or the reset that an unread body draws could overtake the refusal.
            self.cycle.keep_alive = False

    def shutdown(self) -> None:
        """A client that was promised keep-alive may send again the moment that its reply ends.

        Closing then, as uvicorn does, would reset that request. Its reply is the last, and says so.
        """
        self.retire(within=_PARTING_SECONDS)
        self.timeout_keep_alive = _PARTING_SECONDS
        self.close_if_idle_for(_PARTING_SECONDS)

    def set_surplus(self, is_surplus: bool) -> None:
        self._connection.is_surplus = is_surplus

    def close_if_idle_for(self, seconds: float) -> None:
        """Counted from the first call that finds it idle, so that requests need not note the time."""
        timer = self.timeout_keep_alive_task
        if timer is not None and timer.when() > self.loop.time() + seconds:
            timer.cancel()
            self.timeout_keep_alive_task = self.loop.call_later(seconds, self.timeout_keep_alive_handler)

    def turn_out(self) -> None:
        self._hang_up(503, b"retry-after: 1\r\n")

    def _time_out(self) -> None:
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            self._hang_up(408)
        elif self.pipeline or not cycle.more_body:
            # An earlier request on this connection is still being answered.
            self._timer = self.loop.call_later(self._timeout, self._time_out)
        else:
            # The route answers, in its dialect's shape: see `read_body`.
            self._connection.is_overdue = True
            cycle.keep_alive = False
            cycle.message_event.set()

    def _hang_up(self, status: int, headers: bytes = b"") -> None:
        cycle = self.cycle
        if cycle is None or (cycle.response_complete and cycle.scope is not self.scope):
            head = STATUS_LINE[status] + headers
            self.transport.write(head + b"content-length: 0\r\nconnection: close\r\n\r\n")
        self.transport.close()

    def _close_if_silent(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(self._timeout, self.timeout_keep_alive_handler)

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
