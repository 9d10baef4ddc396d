"""The stored format. Every later release must read every version: see docs/responses.md."""

import hashlib
import zlib
from typing import Any, Literal, TypeVar

import msgspec

from tokenbus_frontend.request.errors import unavailable
from tokenbus_frontend.request.meter import spend

Json = dict[str, Any]
Record = TypeVar("Record")
Kind = Literal["response", "turn", "continued"]

VERSION = 1
_MOST_LINKS = 256
_PIECE_BYTES = 2**20
# What a parsed value takes beyond its text, which is itself held in pieces, whole and parsed.
_VALUE_BYTES = 48
_COPIES = 3


class Turn(msgspec.Struct):
    """What one response added to its conversation."""

    id: str
    # How many turns came before it.
    depth: int
    # The ids of the turns just before it, oldest first.
    links: list[str]
    input: list[Json]
    output: list[Json]


def links_after(earlier: list[Turn]) -> list[str]:
    """As many as the largest power of two that divides the depth, as in a Fenwick tree.

    That is five on average, and a reader who follows the oldest link each time needs few rounds.
    """
    count = min(len(earlier) & -len(earlier), _MOST_LINKS)
    return [turn.id for turn in earlier[len(earlier) - count :]]


def key(owner: str, response_id: str, kind: Kind) -> str:
    """Safe in a subject whatever the id, and different for every owner."""
    name = f"{len(owner)}:{owner}{response_id}".encode(errors="surrogatepass")
    return f"{hashlib.sha256(name).hexdigest()[:32]}.{kind}"


def owner_tag(owner: str) -> str:
    """Safe in a subject."""
    return hashlib.sha256(owner.encode(errors="surrogatepass")).hexdigest()[:16]


def pack(record: object) -> bytes:
    return bytes([VERSION]) + zlib.compress(msgspec.json.encode(record), 1)


def unpack(data: bytes, shape: type[Record]) -> Record:
    if data[0] != VERSION:
        message = f"The response was stored in format {data[0]}, by a newer release than this frontend's"
        raise unavailable(message, "store_format_too_new")
    # In pieces, since a record can be a thousand times its stored size.
    inflater, rest, text = zlib.decompressobj(), data[1:], bytearray()
    while piece := inflater.decompress(rest, _PIECE_BYTES):
        spend(_COPIES * len(piece) + _VALUE_BYTES * (piece.count(b",") + piece.count(b":")))
        text += piece
        rest = inflater.unconsumed_tail
    return msgspec.json.decode(text, type=shape)
