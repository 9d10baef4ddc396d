"""Finds a route in the OpenAPI description."""

import copy

from starlette.routing import compile_path

from tests.support import tool_model
from tests.support.audio import tone
from tokenbus_frontend.dialects.common.examples import QUESTION

# Makes the tool model reason, answer and call, so that a reply has every kind of output.
_BUSY_SCRIPT = tool_model.script("<think>Hm.</think>I will look." + tool_model.call(city="Oslo"))
_FUNCTION = {"name": "weather", "parameters": tool_model.WEATHER_SCHEMA}
_CHAT_EXTRAS = {"tools": [{"type": "function", "function": _FUNCTION}], "logprobs": True, "max_tokens": 99}
# What to add to an example, so that its reply has every optional member.
EXTRAS = {
    "/v1/chat/completions": {
        **_CHAT_EXTRAS,
        "top_logprobs": 2,
        "return_token_ids": True,
        "prompt_logprobs": 1,
    },
    "/v1/chat/completions/batch": {**_CHAT_EXTRAS, "return_token_ids": True},
    "/v1/completions": {"echo": True, "logprobs": 2, "return_token_ids": True},
    "/v1/responses": {
        "tools": [{"type": "function", **_FUNCTION}],
        "top_logprobs": 2,
        "max_output_tokens": 99,
    },
    "/v1/messages": {"tools": [{"name": "weather", "input_schema": {}}], "max_tokens": 99},
    "/api/chat": {**_CHAT_EXTRAS, "top_logprobs": 2, "options": {}},
    "/api/generate": {"logprobs": 2, "options": {}},
    "/v2/chat": _CHAT_EXTRAS,
    "/v1/embeddings": {"encoding_format": "base64", "truncate_prompt_tokens": 4},
    "/v2/embed": {"embedding_types": ["float", "base64", "binary", "ubinary"], "max_tokens": 4},
    "/inference/v1/generate": {
        "sampling_params": {"max_tokens": 2, "logprobs": 2, "prompt_logprobs": 2},
        "output_mode": "text",
        "return_token_ids": True,
    },
}


def route_name(route):
    return f"{route.method} {route.paths[0]}"


def template_of(route, path=None):
    return compile_path(path or route.paths[0])[1]


def operation_of(document, route, path=None):
    return document["paths"][template_of(route, path)][route.method.lower()]


def example_of(operation):
    body = operation.get("requestBody")
    if body and (form := body["content"].get("multipart/form-data")):
        # It names its file, as curl does.
        return {
            name: tone(0.1) if value.startswith("@") else value for name, value in form["example"].items()
        }
    return body and copy.deepcopy(body["content"]["application/json"]["example"])


def busy(example):
    """The example, with a script in place of its question."""
    if isinstance(example, dict):
        return {key: busy(value) for key, value in example.items()}
    if isinstance(example, list):
        return [busy(value) for value in example]
    return _BUSY_SCRIPT if example == QUESTION else example
