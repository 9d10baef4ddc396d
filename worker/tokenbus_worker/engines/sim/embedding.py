"""The simulator's embeddings: a function of the token ids, with no meaning."""

import math
import random
import struct
from typing import Any, Literal

from tokenbus_protocol.card import ModelCard, VectorSizes
from tokenbus_protocol.job import Job, PromptReport, Scores
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.engines.embedding import emit_vector

_DEFAULT_SIZE = 384


def vector_sizes(config: dict[str, Any]) -> VectorSizes:
    listed = tuple(config.get("matryoshka_dimensions") or ())
    size = config.get("hidden_size") or _DEFAULT_SIZE
    return VectorSizes(size, bool(listed or config.get("is_matryoshka")), listed)


class VectorSink:
    """To the scheduler an embedding is a job with no tokens to generate. This adds the vector to its end."""

    def __init__(self, job: Job, card: ModelCard, sink: Sink) -> None:
        assert card.vector_sizes is not None
        self._job = job
        self._size = card.vector_sizes.full
        self._sink = sink

    def accept(self, prompt_tokens: int) -> None:
        self._sink.accept(prompt_tokens)

    def emit(
        self,
        tokens: list[int],
        scores: list[Scores] | None = None,
        finish: Literal["stop", "length"] | None = None,
        prompt: PromptReport | None = None,
    ) -> None:
        assert prompt is not None
        emit_vector(self._sink, self._vector(), prompt.tokens, prompt.cached_tokens)

    def busy(self) -> None:
        self._sink.busy()

    def refuse(self, message: str, field: str | None = None) -> None:
        self._sink.refuse(message, field)

    def fail(self, message: str) -> None:
        self._sink.fail(message)

    def _vector(self) -> list[float]:
        job = self._job
        noise = random.Random(str(job.prompt_token_ids())).randbytes(2 * self._size)
        values = [value + 0.5 for value in struct.unpack(f"<{self._size}h", noise)[: job.dimensions]]
        scale = 2**15 if job.normalize is False else math.hypot(*values)
        return [value / scale for value in values]
