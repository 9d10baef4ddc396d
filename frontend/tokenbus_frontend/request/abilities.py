"""Refusing what a model cannot do, with what it can."""

from tokenbus_frontend.request.errors import invalid
from tokenbus_protocol.card import ModelCard

_DEEDS = {
    "generate": ("generate text", "/v1/chat/completions"),
    "images": ("read images", "/v1/chat/completions"),
    "embed": ("embed text", "/v1/embeddings"),
    "classify": ("classify text", "/classify"),
    "rerank": ("rerank or score pairs of texts", "/v1/rerank"),
    "transcribe": ("transcribe speech", "/v1/audio/transcriptions"),
    "translate": ("translate speech", "/v1/audio/translations"),
}


def require(ability: str, card: ModelCard, field: str = "model") -> None:
    if ability not in card.abilities:
        can = ", ".join("{} ({})".format(*_DEEDS[each]) for each in card.abilities if each in _DEEDS)
        problem = f"asks for what this model cannot do: {_DEEDS[ability][0]}. It can: {can}"
        if ability == "rerank" and "classify" in card.abilities:
            problem += ". To rerank, a classifier must have one label and need no score template"
        raise invalid(field, problem, code="unsupported_by_model")
