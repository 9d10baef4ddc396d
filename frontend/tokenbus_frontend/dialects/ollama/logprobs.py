"""Logprobs in two forms: released Ollama's, and the integer's."""

from tokenbus_frontend.dialects.common.token_text import token_text
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import Alternative, TokenLogprob


def nested(entry: TokenLogprob) -> Json:
    """For `logprobs: true`: the chosen token, with the alternatives inside it."""
    chosen = _with_bytes(entry)
    if entry.top:
        chosen["top_logprobs"] = [_with_bytes(other) for other in entry.top]
    return chosen


def ranked(entry: TokenLogprob) -> list[Json]:
    """For `logprobs: N`: the N likeliest tokens, and then the chosen one if it is not among them."""
    tokens: list[TokenLogprob | Alternative] = [*entry.top]
    if all(other.id != entry.id for other in entry.top):
        tokens.append(entry)
    return [{"id": token.id, "logprob": token.logprob, "token": token_text(token.raw)} for token in tokens]


def _with_bytes(token: TokenLogprob | Alternative) -> Json:
    return {"token": token_text(token.raw), "logprob": token.logprob, "bytes": list(token.raw)}
