"""Joins a parsed request to its model and its encoder."""

from tokenbus_frontend.dialects.ollama.clock import Stopwatch
from tokenbus_frontend.dialects.ollama.encoder import OllamaEncoder
from tokenbus_frontend.dialects.ollama.fields import SharedFields
from tokenbus_frontend.dialects.ollama.lines import Lines, Shape
from tokenbus_frontend.dialects.ollama.names import find_model
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Call, Json, Progress
from tokenbus_frontend.request import GenerationRequest, Message
from tokenbus_frontend.request.errors import invalid


class Exchange:
    def __init__(
        self,
        fields: SharedFields,
        request: GenerationRequest,
        shape: Shape,
        *,
        is_empty: bool,
        turns: list[Message] | None = None,
    ) -> None:
        self._fields = fields
        self._request = request
        self._shape = shape
        self._is_empty = is_empty
        self._turns = turns
        self._stopwatch = Stopwatch()
        # Replies name the model as it was asked for, not as it is served.
        self._asked_name = request.model or ""

    def call(self) -> Call:
        return Call(self._request, self._encoder, self._resolve)

    async def _resolve(self, pipeline: Pipeline) -> Json | None:
        request = self._request
        if not request.model:
            raise invalid("model", "is required")
        self._asked_name = request.model
        request.model, _ = await find_model(pipeline, request.model)
        self._stopwatch.mark_loaded()
        if self._is_empty:
            # Clients load and unload a model with an empty request. A worker's model is always loaded.
            reply = Lines(self._asked_name, self._shape).body("")
            return {**reply, "done": True, "done_reason": "unload" if self._fields.unloads else "load"}
        return None

    def _encoder(self, progress: Progress) -> OllamaEncoder:
        lines = Lines(self._asked_name, self._shape)
        return OllamaEncoder(
            progress, lines, self._stopwatch, ranks_tokens=self._fields.ranks_tokens, turns=self._turns
        )
