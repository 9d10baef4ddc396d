"""/classify, and /score, which classifies pairs of texts."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from tokenbus_frontend.dialects.common.body import parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.classifying import (
    UNSUPPORTED,
    ClassifyingFields,
    PairFields,
    classifications_of,
    scores_of,
)
from tokenbus_frontend.dialects.common.raw_prompts import raw_prompts
from tokenbus_frontend.dialects.common.vectors import json_in_pieces
from tokenbus_frontend.dialects.common.whole_encoder import WholeEncoder
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline.dialect import Call, Json, Progress
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.tasks.classify import Classify
from tokenbus_protocol.vectors import unpack_vector

_Texts = str | list[str] | None


class ClassifyFields(ClassifyingFields, kw_only=True):
    input: str | list[int | str | list[int]]
    add_special_tokens: bool | None = None


class ScoreFields(PairFields, kw_only=True):
    queries: _Texts = None
    documents: _Texts = None
    # vLLM's other names for those two.
    items: _Texts = None
    text_1: _Texts = None
    text_2: _Texts = None
    data_1: _Texts = None
    data_2: _Texts = None


def parse_classify(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    fields = parse_fields(body, ClassifyFields)
    task = Classify(fields.use_activation, fields.truncate_prompt_tokens)
    request = fields.request("classify-", task, raw_prompts(fields.input, "input"), {"prompt": "input"})
    request.add_special_tokens = fields.add_special_tokens
    return Call(request, partial(ListEncoder, _classes))


def parse_score(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    fields = parse_fields(body, ScoreFields)
    first, queries = _one_of(fields, "queries", "text_1", "data_1")
    second, documents = _one_of(fields, "documents", "items", "text_2", "data_2")
    if len(queries) not in (1, len(documents)):
        problem = f"must have one text, or as many as `{second}` ({len(documents)}), got {len(queries)}"
        raise invalid(first, problem)
    request = fields.request("score-", fields.task(queries), [*documents], {"query": first, "prompt": second})
    return Call(request, partial(ListEncoder, _scores))


def _one_of(fields: ScoreFields, *names: str) -> tuple[str, list[str]]:
    """The name that the client chose, and its texts."""
    given = [name for name in names if getattr(fields, name) not in (None, [])]
    if not given:
        raise invalid(
            names[0], f"is required and must not be empty. It is also called {', '.join(names[1:])}"
        )
    if len(given) > 1:
        raise invalid(given[1], f"cannot be combined with `{given[0]}`")
    texts = getattr(fields, given[0])
    return given[0], [texts] if isinstance(texts, str) else texts


class ListEncoder(WholeEncoder):
    def __init__(self, items: Callable[[Answer], Iterator[Json]], progress: Progress) -> None:
        self._items = items
        self._request = progress.request

    def whole(self, answer: Answer, usage: Usage) -> Iterator[bytes]:
        tokens = usage.prompt_tokens
        members = {
            "id": self._request.id,
            "object": "list",
            "created": int(time.time()),
            "model": self._request.model,
            "usage": {"prompt_tokens": tokens, "completion_tokens": 0, "total_tokens": tokens},
        }
        return json_in_pieces(members, "data", self._items(answer))


def _classes(answer: Answer) -> Iterator[Json]:
    for index, event in enumerate(classifications_of(answer)):
        scores = unpack_vector(event.scores)
        yield {"index": index, "label": event.text, "probs": scores, "num_classes": len(scores)}


def _scores(answer: Answer) -> Iterator[Json]:
    for index, score in enumerate(scores_of(answer)):
        yield {"index": index, "object": "score", "score": score}
