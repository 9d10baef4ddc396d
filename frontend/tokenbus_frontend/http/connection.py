"""A client's connection, with what plain ASGI makes costly: joined writes, and word of a hang-up."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

from starlette.types import Scope, Send
from uvicorn.protocols.http.flow_control import FlowControl

# Each write copies what is held.
_MOST_HELD_BYTES = 16 * 1024
_holding: list["Connection"] = []


class Connection:
    """Stands in for a client's transport, and holds writes until the event loop's next turn.

    The kernel's part is the largest in a write. So a reply's head, first tokens and end share one when
    they can, and a step's writes follow one another with no rendering between, which keeps caches warm.
    """

    __slots__ = ("_held", "_transport", "flow", "is_lost", "is_overdue", "is_surplus", "on_lost")

    def __init__(self, transport: asyncio.Transport, flow: FlowControl) -> None:
        self.flow = flow
        self.is_lost = False
        # The body of the request in hand has taken too long.
        self.is_overdue = False
        # The process has no file to spare for it. See `Room`.
        self.is_surplus = False
        self.on_lost: Callable[[], object] | None = None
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
        if not self._transport.is_closing():
            self._transport.write(data)


def _flush_all() -> None:
    holding = _holding[:]
    _holding.clear()
    for connection in holding:
        connection.flush()
