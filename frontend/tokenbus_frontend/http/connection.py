"""A client's connection, with what plain ASGI makes costly: joined writes, and word of a hang-up."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol, cast

from starlette.types import Scope, Send
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

# Each write copies what is held.
_MOST_HELD_BYTES = 16 * 1024
_CHUNKED_HEAD = b"HTTP/1.1 200 OK\r\n%b\r\ntransfer-encoding: chunked\r\n\r\n"
_PRINTABLE = bytes(range(32, 127))
_holding: list["Connection"] = []


class Successor(Protocol):
    """What a connection speaks after HTTP."""

    def feed(self, data: bytes) -> None: ...

    def close_if_idle_for(self, seconds: float) -> None: ...


class Connection:
    """Stands in for a client's transport, and holds writes until the event loop's next turn.

    The kernel's part is the largest in a write. So a reply's head, first tokens and end share one when
    they can, and a step's writes follow one another with no rendering between, which keeps caches warm.
    """

    __slots__ = (
        "_held",
        "_transport",
        "flow",
        "has_earned_time",
        "is_draining",
        "is_lost",
        "is_overdue",
        "is_surplus",
        "on_lost",
        "successor",
    )

    def __init__(self, transport: asyncio.Transport, flow: FlowControl) -> None:
        self.flow = flow
        # An upload has made enough progress since its time last ran out.
        self.has_earned_time = False
        self.is_draining = False
        self.is_lost = False
        # The body of the request in hand has taken too long.
        self.is_overdue = False
        # The process has no file to spare for it. See `Room`.
        self.is_surplus = False
        self.on_lost: Callable[[], object] | None = None
        self.successor: Successor | None = None
        self._transport = transport
        self._held = b""

    @staticmethod
    def of(scope: Scope) -> "Connection":
        connection: Connection = scope["state"]["connection"]
        return connection

    @staticmethod
    def announce_no_chunks(send: Send) -> None:
        """For the reply that `send` is about to start. uvicorn would announce them even to HTTP/1.0."""
        cast(Any, send).__self__.chunked_encoding = False

    def start_chunks(self, send: Send, headers: list[tuple[bytes, bytes]]) -> bool:
        """Write a stream's head, checking its headers in one pass. False leaves an unusual one to uvicorn."""
        cycle = getattr(send, "__self__", None)
        if type(cycle) is not RequestResponseCycle or not cycle.keep_alive or cycle.disconnected:
            return False
        lines = [*map(b": ".join, cycle.default_headers + headers)]
        if b"".join(lines).translate(None, _PRINTABLE):
            return False
        cycle.response_started = cycle.chunked_encoding = True
        cycle.waiting_for_100_continue = False
        self.write(_CHUNKED_HEAD % b"\r\n".join(lines))
        return True

    def hand_over(self, successor: Successor, send: Send) -> None:
        """For good. uvicorn then expects no reply from the request that `send` belongs to."""
        self.successor = successor
        cast(Any, send).__self__.disconnected = True

    def lose(self) -> None:
        """The client has gone, or has said that it is going."""
        if not self.is_lost:
            self.is_lost = True
            if self.on_lost is not None:
                self.on_lost()

    def write(self, data: bytes) -> bool:
        """False means that the client is behind: `drain`."""
        if not self._held:
            if not _holding:
                asyncio.get_running_loop().call_soon(_flush_all)
            _holding.append(self)
        elif len(self._held) > _MOST_HELD_BYTES:
            self.flush()
        self._held += data
        return not self.flow.write_paused

    async def drain(self) -> None:
        if self.flow.write_paused:
            await self.flow.drain()

    def resume_reading(self) -> None:
        self.flow.resume_reading()

    def hold_reading(self, is_held: bool) -> None:
        """For a successor. It passes by `flow`, so that `resume_reading` does not undo it."""
        if not self._transport.is_closing():
            (self._transport.pause_reading if is_held else self._transport.resume_reading)()

    def write_eof(self) -> None:
        self.flush()
        if not self._transport.is_closing():
            self._transport.write_eof()

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def abort(self) -> None:
        self.flush()
        self._transport.abort()

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def flush(self) -> None:
        data, self._held = self._held, b""
        if data and not self._transport.is_closing():
            self._transport.write(data)


def _flush_all() -> None:
    holding = _holding[:]
    _holding.clear()
    for connection in holding:
        connection.flush()
