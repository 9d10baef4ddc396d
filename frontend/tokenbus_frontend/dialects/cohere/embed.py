"""Parses a v2 embed request, and renders its reply."""

import base64
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import msgspec

from tokenbus_frontend.dialects.cohere.replies import meta_for
from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.common.urgency import priority_of
from tokenbus_frontend.dialects.common.vectors import VectorEncoder, json_in_pieces, vectors_of
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline.dialect import Call, Json, Progress
from tokenbus_frontend.request import GenerationRequest, Sampling
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.request.pieces import Later
from tokenbus_frontend.tasks.embed import Embed
from tokenbus_frontend.tasks.pooling import TO_CONTEXT
from tokenbus_protocol.vectors import unpack_vector

UNSUPPORTED: Unsupported = {"images": (), "inputs": ()}
_SPELLING = {
    "prompt": "texts",
    "dimensions": "output_dimension",
    "truncate_prompt_tokens": "max_tokens",
}
# Each input type, with the names that sentence-transformers models have for its prefix.
_PREFIX_NAMES = {
    "search_query": ("search_query", "query"),
    "search_document": ("search_document", "document", "passage", "corpus"),
    "classification": ("classification",),
    "clustering": ("clustering",),
}

EmbeddingType = Literal["float", "base64", "binary", "ubinary"]


class EmbedTextsFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    texts: list[str]
    input_type: Literal["search_query", "search_document", "classification", "clustering"] | None = None
    embedding_types: list[EmbeddingType] | None = None
    output_dimension: int | None = None
    truncate: Literal["NONE", "START", "END"] | None = None
    max_tokens: int | None = None
    priority: Any = None


def parse_embed(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED, "is not supported: send `texts`")
    fields = parse_fields(body, EmbedTextsFields)
    if fields.truncate == "NONE" and fields.max_tokens is not None:
        raise invalid("max_tokens", "cuts texts, so it cannot be combined with `truncate` NONE")
    limit = TO_CONTEXT if fields.max_tokens is None else fields.max_tokens
    task = Embed(
        fields.output_dimension,
        truncate_to=None if fields.truncate == "NONE" else limit,
        keeps_end=fields.truncate == "START",
        prefix_names=_PREFIX_NAMES[fields.input_type] if fields.input_type else (),
    )
    request = GenerationRequest(
        id=new_id("embd-"),
        model=fields.model,
        prompts=[*fields.texts],
        sampling=Sampling(),
        task=task,
        numbered_prompts=True,
        priority=priority_of(fields.priority),
        spelling=_SPELLING,
    )
    return Call(request, partial(EmbedEncoder, set(fields.embedding_types or ["float"])))


class EmbedEncoder(VectorEncoder):
    def __init__(self, types: set[EmbeddingType], progress: Progress) -> None:
        self._types = types
        self._request = progress.request

    def whole(self, answer: Answer, usage: Usage) -> Iterator[bytes]:
        vectors = vectors_of(answer)
        members = {
            "id": self._request.id,
            "response_type": "embeddings_by_type",
            "embeddings": {name: Later(vectors, _RENDERINGS[name]) for name in sorted(self._types)},
            "meta": meta_for(usage.prompt_tokens),
        }
        return json_in_pieces(members, "texts", self._request.prompts)


def _signs(vector: bytes) -> list[int]:
    """A bit for each dimension, eight to a byte, the first the highest."""
    bits = "".join(["1" if value >= 0 else "0" for value in unpack_vector(vector)])
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


_RENDERINGS: dict[EmbeddingType, Callable[[bytes], object]] = {
    "float": unpack_vector,
    "base64": lambda vector: base64.b64encode(vector).decode(),
    "ubinary": _signs,
    "binary": lambda vector: [byte - 128 for byte in _signs(vector)],
}
