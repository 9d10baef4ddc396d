"""A request to try, of a kind that the model can answer."""

import json
from typing import Any

_QUESTION = "What is the capital of France?"
_SHORT = {"max_tokens": 64, "temperature": 0}


def first_request(model: dict[str, Any]) -> tuple[str, list[str]]:
    """The route under /v1 and curl's arguments, for a model as the fleet's report describes it."""
    name, abilities = model["name"], model["abilities"]
    if model["can_chat"]:
        messages = [{"role": "user", "content": _QUESTION}]
        return "chat/completions", _as_json(model=name, messages=messages, **_SHORT)
    if "embed" in abilities:
        return "embeddings", _as_json(model=name, input=_QUESTION)
    if "rerank" in abilities:
        return "rerank", _as_json(model=name, query=_QUESTION, documents=["Oslo is cold.", "It is Paris."])
    if "classify" in abilities:
        return "classify", _as_json(model=name, input=_QUESTION)
    if "transcribe" in abilities:
        return "audio/transcriptions", ["-F", f"model={name}", "-F", "file=@speech.wav"]
    return "completions", _as_json(model=name, prompt="The capital of France is", **_SHORT)


def _as_json(**body: object) -> list[str]:
    return ["-H", "Content-Type: application/json", "-d", json.dumps(body)]
