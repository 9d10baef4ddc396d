"""The simulator's embeddings and class scores: a function of the token ids, with no meaning."""

import math
import random
import struct
from typing import Any, Literal

from tokenbus_protocol.card import ModelCard, VectorSizes
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Job, PromptReport, Scores
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.engines.embedding import emit_vector

_DEFAULT_SIZE = 384
_LARGEST_LOGIT = 8


def vector_sizes(config: dict[str, Any]) -> VectorSizes:
    listed = tuple(config.get("matryoshka_dimensions") or ())
    size = config.get("hidden_size") or _DEFAULT_SIZE
    return VectorSizes(size, bool(listed or config.get("is_matryoshka")), listed)


def labels(config: dict[str, Any]) -> tuple[str, ...]:
    """A model that names none gets one, so that any model can stand in for a reranker."""
    names = config.get("id2label") or {}
    return tuple(str(names.get(str(index), f"LABEL_{index}")) for index in range(len(names) or 1))


def check_reranker(card: ModelCard) -> None:
    if "rerank" in card.abilities and (len(card.labels) != 1 or card.pair_format is None):
        raise StartupError(
            "--sim-abilities: to rerank, a model needs a tokenizer that can join two texts, and one label. "
            f"This has {len(card.labels)}"
        )


class VectorSink:
    """To the scheduler an input is a job with no tokens to generate. This adds the vector to its end."""

    def __init__(self, job: Job, card: ModelCard, sink: Sink) -> None:
        assert card.vector_sizes is not None
        self._job = job
        self._size = card.vector_sizes.full if job.task == "embed" else len(card.labels)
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
        values = self._vector() if self._job.task == "embed" else self._scores()
        emit_vector(self._sink, values, prompt.tokens, prompt.cached_tokens)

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

    def _scores(self) -> list[float]:
        job = self._job
        chance = random.Random(f"{job.prompt_token_ids()} {job.second_text_at}")
        logits = [chance.uniform(-_LARGEST_LOGIT, _LARGEST_LOGIT) for _ in range(self._size)]
        if job.normalize is False:
            return logits
        # A softmax, which for a lone class is a sigmoid.
        weights = list(map(math.exp, logits))
        total = sum(weights) + (len(weights) == 1)
        return [weight / total for weight in weights]
