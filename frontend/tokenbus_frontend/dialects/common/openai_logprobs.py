"""Logprobs in OpenAI's two shapes."""

from collections.abc import Callable
from operator import attrgetter

from tokenbus_frontend.dialects.common.token_text import token_text
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import Alternative, Logprobs, TokenLogprob
from tokenbus_frontend.request.pieces import listed

Token = TokenLogprob | Alternative
TokenName = Callable[[Token], str]

_LOGPROB = attrgetter("logprob")
_OFFSET = attrgetter("offset")


def name_by_text(token: Token) -> str:
    return token_text(token.raw)


def name_by_id(token: Token) -> str:
    return f"token_id:{token.id}"


def chat_logprobs(entries: Logprobs, name: TokenName, depth: int | None = None) -> Json:
    def with_alternatives(entry: TokenLogprob) -> Json:
        # Spelled out twice, since a call and a merge for each token would double the cost.
        top = [{"token": name(it), "logprob": it.logprob, "bytes": [*it.raw]} for it in entry.top[:depth]]
        return {"token": name(entry), "logprob": entry.logprob, "bytes": [*entry.raw], "top_logprobs": top}

    return {"content": listed(entries, with_alternatives), "refusal": None}


def completion_logprobs(entries: Logprobs, name: TokenName) -> Json:
    return {
        "tokens": listed(entries, name),
        "token_logprobs": listed(entries, _LOGPROB),
        "top_logprobs": listed(
            entries, lambda entry: None if entry.logprob is None else _by_name(entry, name)
        ),
        "text_offset": listed(entries, _OFFSET),
    }


def _by_name(entry: TokenLogprob, name: TokenName) -> Json:
    """The likeliest tokens, then the chosen one if it is not among them."""
    alternatives: list[Token] = [*entry.top]
    if all(other.id != entry.id for other in alternatives):
        alternatives.append(entry)
    scores: Json = {}
    for alternative in alternatives:
        key = name(alternative)
        # Two ids can have the same text, as "A" and the byte token 0x41 do. Neither may be lost.
        scores[name_by_id(alternative) if key in scores else key] = alternative.logprob
    return scores
