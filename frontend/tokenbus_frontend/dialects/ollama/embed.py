"""/api/embed, and the older /api/embeddings, which takes one text."""

from collections.abc import Iterator
from typing import ClassVar

import msgspec

from tokenbus_frontend.dialects.common.body import parse_fields
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.common.vectors import VectorEncoder, json_in_pieces, vectors_of
from tokenbus_frontend.dialects.ollama.clock import Stopwatch
from tokenbus_frontend.dialects.ollama.names import find_model
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import GenerationRequest, Sampling
from tokenbus_frontend.request.abilities import require
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.tasks.embed import TO_CONTEXT, Embed
from tokenbus_protocol.vectors import unpack_vector


class EmbedFields(msgspec.Struct):
    model: str | None = None
    input: str | list[str] | None = None
    truncate: bool | None = None
    dimensions: int | None = None


class OlderEmbedFields(msgspec.Struct):
    model: str | None = None
    prompt: str | None = None


def parse_embed(body: Json) -> Call:
    fields = parse_fields(body, EmbedFields)
    truncate_to = None if fields.truncate is False else TO_CONTEXT
    task = Embed(fields.dimensions or None, normalize=True, truncate_to=truncate_to)
    return _Exchange(fields.model, fields.input, task).call()


def parse_older_embed(body: Json) -> Call:
    fields = parse_fields(body, OlderEmbedFields)
    return _OlderExchange(fields.model, fields.prompt, Embed()).call()


class _Exchange(VectorEncoder):
    field: ClassVar[str] = "input"

    def __init__(self, model: str | None, texts: str | list[str] | None, task: Embed) -> None:
        self._request = GenerationRequest(
            id=new_id("ollama-"),
            model=model,
            prompts=[texts] if texts and isinstance(texts, str) else list(texts or ()),
            sampling=Sampling(),
            task=task,
            numbered_prompts=isinstance(texts, list),
            spelling={"prompt": self.field},
        )
        self._stopwatch = Stopwatch()
        # Replies name the model as it was asked for, not as it is served.
        self._asked_name = ""

    def call(self) -> Call:
        return Call(self._request, lambda progress: self, self._resolve)

    async def _resolve(self, pipeline: Pipeline) -> Json | None:
        request = self._request
        if not request.model:
            raise invalid("model", "is required")
        self._asked_name = request.model
        request.model, model = await find_model(pipeline, request.model)
        require("embed", model.card)
        self._stopwatch.mark_loaded()
        # Clients load a model with an empty request.
        return None if request.prompts else self._loaded()

    def _loaded(self) -> Json:
        return {"model": self._asked_name, "embeddings": []}

    def whole(self, answer: Answer, usage: Usage) -> Json | Iterator[bytes]:
        durations = self._stopwatch.durations(None)
        members = {
            "model": self._asked_name,
            "total_duration": durations["total_duration"],
            "load_duration": durations["load_duration"],
            "prompt_eval_count": usage.prompt_tokens,
        }
        return json_in_pieces(members, "embeddings", map(unpack_vector, vectors_of(answer)))


class _OlderExchange(_Exchange):
    field = "prompt"

    def _loaded(self) -> Json:
        return {"embedding": []}

    def whole(self, answer: Answer, usage: Usage) -> Json:
        return {"embedding": unpack_vector(vectors_of(answer)[0])}
