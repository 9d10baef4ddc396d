"""What the encoders of embeddings share."""

from collections.abc import Iterable, Iterator

import orjson

from tokenbus_frontend.dialects.common.whole_encoder import WholeEncoder
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import Embedding

# About a millisecond of rendering floats.
_PIECE_BYTES = 256 * 1024


class VectorEncoder(WholeEncoder):
    """No API streams embeddings, so there is only `whole`."""


def vectors_of(answer: Answer) -> list[bytes]:
    events = (event for choice in answer.choices for event in choice.events)
    return [event.vector for event in events if isinstance(event, Embedding)]


def json_in_pieces(members: Json, key: str, items: Iterable[object]) -> Iterator[bytes]:
    """`members` with the list of `items` under `key`. Each piece is rendered only when it is asked for."""
    piece = bytearray(orjson.dumps({**members, key: []}).removesuffix(b"]}"))
    for index, item in enumerate(items):
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
        if index:
            piece += b","
        piece += orjson.dumps(item)
    yield bytes(piece + b"]}")
