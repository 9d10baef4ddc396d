"""A WebSocket on a client's `Connection`. The websockets library does the handshake and the framing.

Not uvicorn's wrapper of that library: it would take the connection from `HttpProtocol`, and with it the
joined writes, the count of open files and the drain.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Iterable

from starlette.types import Scope, Send
from websockets.datastructures import Headers
from websockets.exceptions import InvalidHeaderValue
from websockets.frames import DATA_OPCODES, CloseCode, Frame
from websockets.http11 import Request
from websockets.protocol import SEND_EOF, State
from websockets.server import ServerProtocol

from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.memory import Claim, unlimited_claim

_IDLE_SECONDS = 3600.0
# Sooner than load balancers drop a silent connection. It also shows a client that has vanished.
_PING_SECONDS = 20.0
_PARTING_SECONDS = 2.0
# What a waiting message is taken to cost beyond its bytes, so that empty ones are bounded too.
_MESSAGE_OVERHEAD = 1024
# Of a message as it is unmasked and put together.
_COPIES = 3
_MOST_UNREAD_PONG_BYTES = 64 * 1024


def is_handshake(scope: Scope) -> bool:
    offer: bytes = dict(scope["headers"]).get(b"upgrade", b"")
    return scope["method"] == "GET" and offer.lower() == b"websocket"


class WebSocket:
    """It reads on while a message is being answered, since only a read shows a ping or a hang-up."""

    def __init__(self, connection: Connection, max_bytes: int, timeout: float) -> None:
        """A message may have `max_bytes`, and has `timeout` seconds from its first byte to its last."""
        self._connection = connection
        self._max_bytes = max_bytes
        self._timeout = timeout
        self._protocol = ServerProtocol(state=State.OPEN, max_size=max_bytes)
        self._fragments = bytearray()
        self._messages: deque[bytes] = deque()
        self._waiting_bytes = 0
        self._kept_bytes = 0
        # For those, and for what has arrived and is not yet a request.
        self._claim = unlimited_claim()
        self._unread_pong_bytes = 0
        self._news = asyncio.Event()
        # When `has_message` gives up. None while a message is being answered.
        self._deadline: float | None = None

    @property
    def is_open(self) -> bool:
        return self._protocol.state is State.OPEN and not self._connection.is_lost

    def accept(self, visit: Visit, send: Send, claim: Claim) -> None:
        """Answer the handshake, or raise its 400. No compression, which would cost more than a token does."""
        handshake = ServerProtocol()
        try:
            headers = Headers(_as_text(visit.scope["headers"]))
        except InvalidHeaderValue as error:
            raise _malformed(error) from None
        response = handshake.accept(Request(visit.scope["path"], headers))
        if handshake.handshake_exc is not None:
            raise _malformed(handshake.handshake_exc)
        response.headers.update(_as_text(visit.reply_headers))
        visit.status, self._claim = response.status_code, claim
        self._connection.hand_over(self, send)
        self._connection.write(response.serialize())

    async def has_message(self) -> bool:
        """Waits for one. False once there will be no more: `close`."""
        # Messages that are refused at once would otherwise never give other clients a turn.
        await asyncio.sleep(0)
        connection = self._connection
        self._deadline, connection.on_lost = time.monotonic() + _IDLE_SECONDS, self._news.set
        try:
            while self.is_open and not connection.is_draining:
                if self._messages:
                    return True
                if self._fragments or self._protocol.reader.buffer:
                    self._deadline = min(self._deadline, time.monotonic() + self._timeout)
                if (seconds := self._deadline - time.monotonic()) <= 0:
                    break
                is_silent = not await self._hears_within(min(seconds, _PING_SECONDS))
                if is_silent and seconds > _PING_SECONDS and self.is_open:
                    self._protocol.send_ping(b"")
                    self._flush()
            return False
        finally:
            self._deadline = connection.on_lost = None

    def take_message(self) -> bytes:
        self._waiting_bytes -= len(self._messages[0]) + _MESSAGE_OVERHEAD
        self._pace_reading()
        self._claim_unread()
        return self._messages.popleft()

    def keep(self, size: int) -> bool:
        """Whether there is memory for what its route keeps between messages."""
        earlier, self._kept_bytes = self._kept_bytes, size
        if not (fits := self._claim_unread()):
            self._kept_bytes = earlier
        return fits

    def send(self, texts: Iterable[bytes]) -> bool:
        """A message for each. False means that the client is behind: `drain`."""
        if not self.is_open:
            return True
        for text in texts:
            self._protocol.send_text(text)
        return self._flush()

    async def drain(self) -> None:
        await self._connection.drain()

    def close(self, *, is_refused: bool = False) -> None:
        """Not at once, or the reset that unread data draws could overtake the last messages."""
        connection = self._connection
        if self.is_open:
            usual = CloseCode.SERVICE_RESTART if connection.is_draining else CloseCode.GOING_AWAY
            self._protocol.send_close(CloseCode.POLICY_VIOLATION if is_refused else usual)
            self._flush()
        self._forget_unread()
        connection.hold_reading(False)
        asyncio.get_running_loop().call_later(_PARTING_SECONDS, connection.close)

    def feed(self, data: bytes) -> None:
        was_open = self.is_open
        self._protocol.receive_data(data)
        for frame in self._protocol.events_received():
            if was_open and isinstance(frame, Frame) and frame.opcode in DATA_OPCODES:
                self._add(frame)
        if was_open and not self._claim_unread():
            self._protocol.fail(
                CloseCode.TRY_AGAIN_LATER, "no memory for the message (--request-memory-bytes)"
            )
            self._forget_unread()
        self._answer_control_frames()
        self._news.set()
        if was_open and not self.is_open:
            self._connection.lose()

    def close_if_idle_for(self, seconds: float) -> None:
        if self._deadline is not None:
            self._deadline = min(self._deadline, time.monotonic() + seconds)
            self._news.set()

    def _add(self, frame: Frame) -> None:
        self._fragments += frame.data
        if frame.fin:
            self._messages.append(bytes(self._fragments))
            self._waiting_bytes += len(self._fragments) + _MESSAGE_OVERHEAD
            self._fragments = bytearray()
            self._pace_reading()

    def _claim_unread(self) -> bool:
        arriving = len(self._protocol.reader.buffer) + len(self._fragments)
        if (more := _COPIES * arriving + self._waiting_bytes + self._kept_bytes - self._claim.size) > 0:
            return self._claim.try_to_grow(more)
        self._claim.shrink(-more)
        return True

    def _forget_unread(self) -> None:
        self._messages.clear()
        self._fragments, self._waiting_bytes = bytearray(), 0
        self._claim.release()

    def _pace_reading(self) -> None:
        self._connection.hold_reading(self._waiting_bytes > self._max_bytes)

    def _answer_control_frames(self) -> None:
        """A client that pings and never reads would otherwise fill the memory with pongs."""
        size = sum(map(len, self._protocol.writes))
        self._unread_pong_bytes = 0 if self._flush() else self._unread_pong_bytes + size
        if self._unread_pong_bytes > _MOST_UNREAD_PONG_BYTES:
            self._connection.abort()

    async def _hears_within(self, seconds: float) -> bool:
        self._news.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        return self._news.is_set()

    def _flush(self) -> bool:
        pieces = self._protocol.data_to_send()
        if data := b"".join(pieces):
            self._connection.write(data)
        if pieces and pieces[-1] == SEND_EOF:
            self._connection.write_eof()
        return not self._connection.flow.write_paused


def _as_text(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]


def _malformed(error: Exception) -> ApiError:
    return ApiError(400, f"Invalid WebSocket handshake: {str(error)[:200]}", code="invalid_handshake")
