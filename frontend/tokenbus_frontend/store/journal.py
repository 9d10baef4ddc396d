"""A record that only grows, and that has one writer at a time. The format is in docs/background.md.

Each message is accepted only if its writer has seen the one before. So a frontend that has been replaced
cannot write, however long it was away, and no lock is needed.
"""

import base64
import os
import time
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

import msgspec

from tokenbus_frontend.request.errors import ApiError, unavailable
from tokenbus_frontend.request.memory import current_claim
from tokenbus_frontend.store.stream import NO_MESSAGE, Reply, Stream

State = TypeVar("State")

VERSION = 1
# A message's subject, header and framing.
_MESSAGE_BYTES = 192
# Of an entry as it is read: in pieces, whole and parsed.
_COPIES = 3


class Superseded(ApiError):
    def __init__(self) -> None:
        super().__init__(409, "It was changed meanwhile. Try again", code="conflict")


class Piece(msgspec.Struct, array_like=True):
    """Every message states the whole record's state, so the last alone tells it."""

    writer: bytes
    size: int
    expires_at: float
    state: msgspec.Raw
    # An entry's data may take several messages. Those of a writer that died in the middle never count.
    is_first: bool
    is_last: bool
    data: bytes


class Journal(Generic[State]):
    def __init__(self, stream: Stream, key: str, shape: type[State]) -> None:
        # All as of the last message that it has read or written.
        self.state: State
        self.sequence = 0
        self.size = 0
        self.expires_at = 0.0
        self.unchecked_bytes = 0
        self._stream = stream
        self._key = key
        self._subject = f"{stream.prefix}.{key}"
        self._shape = shape
        self._writer = os.urandom(8)
        # The last message that was read, if it belongs to an entry that has no end yet.
        self._unfinished = 0

    @property
    def has_expired(self) -> bool:
        return time.time() >= self.expires_at

    async def skip_to_end(self) -> bool:
        """False if it does not exist."""
        if message := await self._message({"last_by_subj": self._subject}):
            self._note(message["seq"], _piece_in(message))
        return bool(message)

    async def entries(self) -> AsyncIterator[bytes]:
        """The data of those that it has not passed yet, until there is none for now."""
        claim, parts, sequence = current_claim.get(), list[bytes](), self.sequence
        while message := await self._after(sequence):
            sequence, piece = message["seq"], _piece_in(message)
            if piece.is_first:
                claim.shrink(_COPIES * sum(map(len, parts)))
                parts = []
            claim.grow_now(_COPIES * len(piece.data))
            parts.append(piece.data)
            if piece.is_last:
                self._note(sequence, piece)
                parts = [b"".join(parts)]
                yield parts[0]
        claim.shrink(_COPIES * sum(map(len, parts)))
        self._unfinished = sequence

    async def append(self, state: State, data: bytes = b"", expires_at: float | None = None) -> None:
        """Raises `Superseded` if another has written since this one last read."""
        size, expiry = self._stream.piece_bytes, self.expires_at if expires_at is None else expires_at
        for start in range(0, len(data) or 1, size):
            part, is_last = data[start : start + size], start + size >= len(data)
            stated = msgspec.msgpack.encode(state if is_last or not self.sequence else self.state)
            total = self.size + _MESSAGE_BYTES + len(stated) + len(part)
            piece = Piece(self._writer, total, expiry, msgspec.Raw(stated), not start, is_last, part)
            self._note(await self._publish(bytes([VERSION]) + msgspec.msgpack.encode(piece)), piece)

    async def is_superseded(self) -> bool:
        return (await self._message({"last_by_subj": self._subject})).get("seq") != self.sequence

    async def delete(self) -> None:
        await self._stream.call("PURGE", {"filter": self._subject})

    async def _publish(self, data: bytes) -> int:
        after = max(self.sequence, self._unfinished)
        if sequence := await self._stream.publish_after(self._key, data, after):
            return sequence
        # A first try may have arrived without its answer.
        following = await self._after(after)
        if following and base64.b64decode(following["data"]) == data:
            return int(following["seq"])
        raise Superseded

    def _note(self, sequence: int, piece: Piece) -> None:
        self.sequence, self.size, self.expires_at = sequence, piece.size, piece.expires_at
        self.state = msgspec.msgpack.decode(piece.state, type=self._shape)

    async def _after(self, sequence: int) -> Reply:
        return await self._message({"seq": sequence + 1, "next_by_subj": self._subject})

    async def _message(self, query: Reply) -> Reply:
        message: Reply = (await self._stream.call("MSG.GET", query, NO_MESSAGE)).get("message", {})
        return message


def _piece_in(message: Reply) -> Piece:
    data = base64.b64decode(message["data"])
    if data[0] != VERSION:
        problem = f"It was stored in format {data[0]}, by a newer release than this frontend's"
        raise unavailable(problem, "store_format_too_new")
    return msgspec.msgpack.decode(data[1:], type=Piece)
