"""Messages as bus payloads: a version byte, MessagePack, and chunks for what is over the payload limit."""

import logging
import secrets
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import get_args

import msgspec

from tokenbus_protocol.messages import AnyMessage, Message

logger = logging.getLogger(__name__)

# Changes only when adding fields and message types will not do.
VERSION = 1
_WHOLE = bytes([VERSION, 0])
_CHUNK = bytes([VERSION, 1])
# Transfer id, index, count.
_CHUNK_HEADER = struct.Struct("!8sII")
_CHUNK_OVERHEAD = len(_CHUNK) + _CHUNK_HEADER.size
ABANDON_SECONDS = 30.0

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(AnyMessage).decode
_KNOWN_TYPES = {kind.__struct_config__.tag for kind in get_args(AnyMessage)}


def to_frames(message: Message, max_payload: int) -> list[bytes]:
    body = _encode(message)
    if len(_WHOLE) + len(body) <= max_payload:
        return [_WHOLE + body]
    size = max_payload - _CHUNK_OVERHEAD
    transfer = secrets.token_bytes(8)
    starts = range(0, len(body), size)
    return [
        _CHUNK + _CHUNK_HEADER.pack(transfer, index, len(starts)) + body[start : start + size]
        for index, start in enumerate(starts)
    ]


@dataclass
class _Transfer:
    count: int
    touched: float = 0.0
    chunks: dict[int, bytes] = field(default_factory=dict)


class Assembler:
    """Frames in, messages out. A message with a lost chunk is simply a lost message."""

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        on_malformed: Callable[[str], None] = lambda cause: None,
    ) -> None:
        self._clock = clock
        self._on_malformed = on_malformed
        self._transfers: dict[bytes, _Transfer] = {}

    @property
    def unfinished(self) -> int:
        return len(self._transfers)

    def feed(self, frame: bytes) -> Message | None:
        if self._transfers:
            self._drop_abandoned()
        kind = frame[:2]
        try:
            if kind == _WHOLE:
                return _read(frame[2:])
            if kind == _CHUNK and len(frame) > _CHUNK_OVERHEAD:
                return self._add_chunk(frame)
            raise ValueError(f"Not a frame of protocol version {VERSION}")
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            self._on_malformed(str(error))
            return None

    def _add_chunk(self, frame: bytes) -> Message | None:
        transfer_id, index, count = _CHUNK_HEADER.unpack_from(frame, len(_CHUNK))
        if index >= count:
            raise ValueError(f"Chunk {index + 1} of {count}")
        transfer = self._transfers.setdefault(transfer_id, _Transfer(count))
        if transfer.count != count:
            del self._transfers[transfer_id]
            raise ValueError("The chunks of a message disagree on their number")
        transfer.touched = self._clock()
        transfer.chunks[index] = frame[_CHUNK_OVERHEAD:]
        if len(transfer.chunks) < count:
            return None
        del self._transfers[transfer_id]
        return _read(b"".join(chunk for _, chunk in sorted(transfer.chunks.items())))

    def _drop_abandoned(self) -> None:
        oldest = self._clock() - ABANDON_SECONDS
        for transfer_id in [key for key, transfer in self._transfers.items() if transfer.touched < oldest]:
            del self._transfers[transfer_id]


class _Envelope(msgspec.Struct):
    type: str


def _read(body: bytes) -> Message | None:
    """None for a type from a later release."""
    try:
        message: Message = _decode(body)
    except msgspec.ValidationError:
        if (kind := msgspec.msgpack.decode(body, type=_Envelope).type) in _KNOWN_TYPES:
            raise
        logger.debug("Skipped a message of type %.50r, which this release does not know", kind)
        return None
    return message
