"""How to call each generating route and read its usage, for tests that must hold on all of them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import getitem

import httpx

from tests.support.audio import as_form, tone
from tokenbus_frontend.pipeline.dialect import GeneratingRoute
from tokenbus_frontend.server.routes import ROUTES

GENERATING_PATHS = [path for route in ROUTES if isinstance(route, GeneratingRoute) for path in route.paths]
WITH_USAGE = {"stream_options": {"include_usage": True}}


@dataclass(frozen=True)
class Speaker:
    # From a one-turn conversation and its token ids to a body that sets nothing else.
    body: Callable
    # From the reply's JSON objects to (prompt tokens, completion tokens).
    usage: Callable | None
    # None if the route cannot stream.
    stream_fields: dict | None


def _last(objects, key):
    return next(each[key] for each in reversed(objects) if each.get(key))


def _openai_usage(objects):
    usage = _last(objects, "usage")
    return usage["prompt_tokens"], usage["completion_tokens"]


def _responses_usage(objects):
    usage = objects[-1].get("response", objects[-1])["usage"]
    return usage["input_tokens"], usage["output_tokens"]


def _anthropic_usage(objects):
    usage = _last(objects, "usage")
    return usage["input_tokens"] + usage["cache_read_input_tokens"], usage["output_tokens"]


def _ollama_usage(objects):
    return objects[-1]["prompt_eval_count"], objects[-1]["eval_count"]


def _cohere_usage(objects):
    tokens = objects[-1].get("delta", objects[-1])["usage"]["tokens"]
    return tokens["input_tokens"], tokens["output_tokens"]


def _speech_usage(objects):
    usage = _last(objects, "usage")
    return usage["input_tokens"], usage["output_tokens"]


def _messages(messages, ids):
    return {"messages": messages}


def _text_as(field):
    return lambda messages, ids: {field: messages[0]["content"]}


def _input_usage(*keys):
    return lambda objects: (reduce(getitem, keys, objects[0]), 0)


SPEAKERS = {
    "/v1/chat/completions": Speaker(_messages, _openai_usage, WITH_USAGE),
    "/v1/chat/completions/batch": Speaker(
        lambda messages, ids: {"messages": [messages]}, _openai_usage, WITH_USAGE
    ),
    "/v1/completions": Speaker(lambda messages, ids: {"prompt": ids}, _openai_usage, WITH_USAGE),
    "/v1/responses": Speaker(lambda messages, ids: {"input": messages}, _responses_usage, {}),
    "/v1/messages": Speaker(_messages, _anthropic_usage, {}),
    "/api/chat": Speaker(_messages, _ollama_usage, {}),
    "/api/generate": Speaker(_text_as("prompt"), _ollama_usage, {}),
    "/v2/chat": Speaker(_messages, _cohere_usage, {}),
    "/inference/v1/generate": Speaker(
        lambda messages, ids: {"token_ids": ids, "sampling_params": {}}, _openai_usage, WITH_USAGE
    ),
}

EMBEDDING_SPEAKERS = {
    "/v1/embeddings": Speaker(_text_as("input"), _input_usage("usage", "prompt_tokens"), None),
    "/api/embed": Speaker(_text_as("input"), _input_usage("prompt_eval_count"), None),
    # Its reply has no counts.
    "/api/embeddings": Speaker(_text_as("prompt"), None, None),
    "/v2/embed": Speaker(
        lambda messages, ids: {"texts": [messages[0]["content"]]},
        _input_usage("meta", "billed_units", "input_tokens"),
        None,
    ),
}


def _pair_as(field):
    """With an empty document, so that it has as many tokens as the text alone."""
    return lambda messages, ids: {field: messages[0]["content"], "documents": [""]}


CLASSIFYING_SPEAKERS = {
    "/v1/rerank": Speaker(_pair_as("query"), _input_usage("usage", "prompt_tokens"), None),
    "/v2/rerank": Speaker(_pair_as("query"), _input_usage("meta", "billed_units", "input_tokens"), None),
    "/score": Speaker(_pair_as("queries"), _input_usage("usage", "prompt_tokens"), None),
    "/classify": Speaker(_text_as("input"), _input_usage("usage", "prompt_tokens"), None),
}

SPEECH_SPEAKERS = dict.fromkeys(
    ("/v1/audio/transcriptions", "/v1/audio/translations"),
    Speaker(lambda messages, ids: {"file": tone(1), "prompt": messages[0]["content"]}, _speech_usage, {}),
)

# Routes that continue no conversation, and so fit none of the tests that script a model's answer.
OTHER_SPEAKERS = {**EMBEDDING_SPEAKERS, **CLASSIFYING_SPEAKERS, **SPEECH_SPEAKERS}
# Its prompt is more than the conversation, and its reply hides what the model wrote.
_COMPACTION = {"/v1/responses/compact": Speaker(lambda messages, ids: {"input": messages}, None, None)}
ALL_SPEAKERS = SPEAKERS | OTHER_SPEAKERS | _COMPACTION
OTHER_PATHS = [
    path for route in ROUTES if route.paths[0] in OTHER_SPEAKERS | _COMPACTION for path in route.paths
]
TEXT_PATHS = [path for path in GENERATING_PATHS if path not in OTHER_PATHS]


def speaker_for(path):
    """Fails for a route that nobody has taught this module, so a new one cannot escape the tests."""
    [route] = [route for route in ROUTES if isinstance(route, GeneratingRoute) and path in route.paths]
    known = [ALL_SPEAKERS[alias] for alias in route.paths if alias in ALL_SPEAKERS]
    assert known, f"add {path} to SPEAKERS or OTHER_SPEAKERS"
    return known[0]


def calls(paths=TEXT_PATHS):
    """Every (path, stream) that can be asked for."""
    both = [(path, stream) for path in paths for stream in (False, True)]
    return [(path, stream) for path, stream in both if not stream or can_stream(path)]


def can_stream(path):
    return speaker_for(path).stream_fields is not None


def body_for(url, path, text, stream, **fields):
    speaker, messages = speaker_for(path), [{"role": "user", "content": text}]
    tokenized = httpx.post(f"{url}/tokenize", json={"messages": messages, "model": fields.get("model")})
    body = speaker.body(messages, tokenized.json()["tokens"])
    return {**body, "stream": stream, **(speaker.stream_fields if stream else {}), **fields}


def carrying(body):
    """httpx's arguments for a body: a form if it has a file, and otherwise JSON."""
    return as_form(body) if body and "file" in body else {"json": body}


def objects_in(text):
    """The JSON objects of a JSON, NDJSON or SSE reply."""
    lines = [line.removeprefix("data:").strip() for line in text.split("\n")]
    return [json.loads(line) for line in lines if line.startswith("{")]
