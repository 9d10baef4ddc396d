"""The stored format. Every later release must read every version: see docs/responses.md."""

import hashlib
import zlib
from typing import Any, Literal, TypeVar

import msgspec

from tokenbus_frontend.request.errors import unavailable

Json = dict[str, Any]
Record = TypeVar("Record")
Kind = Literal["response", "turn", "continued"]

VERSION = 1
_MOST_LINKS = 256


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


def pack(record: object) -> bytes:
    return bytes([VERSION]) + zlib.compress(msgspec.json.encode(record), 1)


def unpack(data: bytes, shape: type[Record]) -> Record:
    if data[0] != VERSION:
        message = f"The response was stored in format {data[0]}, by a newer release than this frontend's"
        raise unavailable(message, "store_format_too_new")
    return msgspec.json.decode(zlib.decompress(data[1:]), type=shape)
