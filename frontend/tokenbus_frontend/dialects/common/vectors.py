"""What the encoders of embeddings share."""

from collections.abc import Iterable, Iterator

from tokenbus_frontend.dialects.common.whole_encoder import WholeEncoder
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import Embedding
from tokenbus_frontend.request.pieces import Later, pieces_of


class VectorEncoder(WholeEncoder):
    """No API streams embeddings, so there is only `whole`."""


def vectors_of(answer: Answer) -> list[bytes]:
    events = (event for choice in answer.choices for event in choice.events)
    return [event.vector for event in events if isinstance(event, Embedding)]


def json_in_pieces(members: Json, key: str, items: Iterable[object]) -> Iterator[bytes]:
    """`members` with the list of `items` under `key`. Each piece is rendered only when it is asked for."""
    return filter(None, pieces_of({**members, key: Later(items, lambda item: item)}))
