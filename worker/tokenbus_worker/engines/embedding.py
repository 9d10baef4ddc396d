"""What every engine does before and after it computes an input's vector: an embedding, or class scores."""

import math
from collections.abc import Sequence

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job, PromptReport
from tokenbus_protocol.vectors import pack_vector
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.engines.checks import Refusal

VECTOR_TASKS = ("embed", "classify", "rerank")


def checked_input(job: Job, card: ModelCard) -> list[int]:
    """The token ids to read. With no answer to make room for, they may fill the context."""
    if job.task not in VECTOR_TASKS or job.task not in card.abilities:
        raise Refusal(f"This worker cannot {job.task}", "model")
    tokens = job.prompt_token_ids()
    if not 0 < len(tokens) <= card.max_model_len:
        raise Refusal(f"An input has {len(tokens)} tokens, not 1 to {card.max_model_len}", "prompt")
    if min(tokens) < 0 or max(tokens) >= card.vocab_size:
        raise Refusal(f"An input has an id outside the vocabulary of {card.vocab_size}", "prompt")
    # Token types would kill an engine whose model takes none.
    if job.second_text_at is not None and (not card.pair_format or card.pair_format.second_type_at is None):
        raise Refusal("This model has no token types", "model")
    return tokens


def emit_vector(sink: Sink, values: Sequence[float], tokens: int, cached_tokens: int) -> None:
    """One NaN in a vector store spoils its searches, so it fails the job."""
    if math.isfinite(sum(values)):
        sink.emit([], None, "stop", PromptReport(tokens, cached_tokens, vector=pack_vector(values)))
    else:
        sink.fail("The result is not finite; the model may need --dtype bfloat16 or float32")
