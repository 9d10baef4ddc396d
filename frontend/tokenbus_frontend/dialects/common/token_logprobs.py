"""Logprobs keyed by token id, as vLLM gives a prompt's, and the answer's on its token-in, token-out route."""

from tokenbus_frontend.dialects.common.token_text import token_text
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import Alternative, Logprobs, TokenLogprob
from tokenbus_frontend.request.pieces import Later, listed


def output_logprobs(entries: Logprobs, depth: int) -> Json:
    def scored(token: TokenLogprob | Alternative, rank: int | None) -> Json:
        return {"token_id": token.id, "logprob": token.logprob, "rank": rank}

    def with_alternatives(entry: TokenLogprob) -> Json:
        top = [scored(other, rank) for rank, other in enumerate(entry.top[:depth], start=1)]
        return {**scored(entry, _rank(entry)), "top_logprobs": top}

    return {"content": listed(entries, with_alternatives)}


def prompt_logprobs(entries: Logprobs, depth: int) -> list[Json | None] | Later[TokenLogprob]:
    return listed(entries, lambda entry: None if entry.logprob is None else _by_id(entry, depth))


def _by_id(entry: TokenLogprob, depth: int) -> Json:
    """The prompt's own token comes first."""
    ranked: list[tuple[int | None, TokenLogprob | Alternative]] = [(_rank(entry), entry)]
    ranked += enumerate(entry.top[:depth], start=1)
    return {
        str(token.id): {"logprob": token.logprob, "rank": rank, "decoded_token": token_text(token.raw)}
        for rank, token in ranked
    }


def _rank(entry: TokenLogprob) -> int | None:
    """Unless the engine told it, it is known only for a token that is among its alternatives."""
    return next((rank for rank, other in enumerate(entry.top, start=1) if other.id == entry.id), entry.rank)
