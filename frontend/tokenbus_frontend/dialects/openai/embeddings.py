"""Parses an embedding request, and renders its reply."""

import base64
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import msgspec

from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.end_user import end_user
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.common.raw_prompts import raw_prompts
from tokenbus_frontend.dialects.common.urgency import is_flex, priority_of
from tokenbus_frontend.dialects.common.vectors import VectorEncoder, json_in_pieces, vectors_of
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline.dialect import Call, Json, Progress
from tokenbus_frontend.request import GenerationRequest, Sampling
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.tasks.embed import Embed
from tokenbus_protocol.vectors import unpack_vector

UNSUPPORTED: Unsupported = {
    "embed_dtype": ("float32",),
    "endianness": ("native", "little"),
    "messages": (),
    "mm_processor_kwargs": ({},),
    "normalize": (),
    "padding": ("do_not_pad",),
    "truncation_side": (),
}


class EmbeddingFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    input: str | list[int | str | list[int]]
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None
    truncate_prompt_tokens: int | None = None
    add_special_tokens: bool | None = None
    use_activation: bool | None = None
    cache_salt: str | None = None
    user: Any = None
    priority: Any = None
    service_tier: Any = None


def parse_embeddings(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    fields = parse_fields(body, EmbeddingFields)
    prompts = raw_prompts(fields.input, "input")
    request = GenerationRequest(
        id=new_id("embd-"),
        model=fields.model,
        prompts=prompts,
        sampling=Sampling(),
        task=Embed(fields.dimensions, fields.use_activation, fields.truncate_prompt_tokens),
        add_special_tokens=fields.add_special_tokens,
        cache_salt=fields.cache_salt,
        user=end_user(fields.user),
        is_flex=is_flex(fields.service_tier),
        priority=priority_of(fields.priority),
        numbered_prompts=prompts is fields.input,
        spelling={"prompt": "input"},
    )
    return Call(request, partial(EmbeddingsEncoder, fields.encoding_format == "base64"))


class EmbeddingsEncoder(VectorEncoder):
    def __init__(self, as_base64: bool, progress: Progress) -> None:
        self._render = _base64 if as_base64 else unpack_vector
        self._request = progress.request

    def whole(self, answer: Answer, usage: Usage) -> Iterator[bytes]:
        members = {
            "id": self._request.id,
            "object": "list",
            "created": int(time.time()),
            "model": self._request.model,
            "usage": {"prompt_tokens": usage.prompt_tokens, "total_tokens": usage.total_tokens},
        }
        items = (
            {"object": "embedding", "index": index, "embedding": self._render(vector)}
            for index, vector in enumerate(vectors_of(answer))
        )
        return json_in_pieces(members, "data", items)


def _base64(vector: bytes) -> str:
    return base64.b64encode(vector).decode()
