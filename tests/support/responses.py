"""Raw calls of the Responses API, each checked against the SDK's types and the order of events."""

import json

import httpx
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.tool_model import WEATHER_SCHEMA

WEATHER = {"type": "function", "name": "weather", "parameters": WEATHER_SCHEMA}
_EVENT = TypeAdapter(ResponseStreamEvent)
_VARYING = {"id", "call_id", "created_at", "completed_at", "cached_tokens"}
# What Open Responses requires of a response, beyond what the SDK's types do.
_NEVER_NULL = [
    "status",
    "truncation",
    "text",
    "temperature",
    "top_p",
    "presence_penalty",
    "frequency_penalty",
    "top_logprobs",
    "store",
    "background",
    "service_tier",
    "metadata",
]
_PRESENT = [
    "completed_at",
    "incomplete_details",
    "previous_response_id",
    "instructions",
    "error",
    "reasoning",
    "usage",
    "max_output_tokens",
    "max_tool_calls",
    "safety_identifier",
    "prompt_cache_key",
]
http = httpx.Client(timeout=120, trust_env=False)


def post(url, path="/v1/responses", **body):
    return http.post(url + path, json={"model": "agent", **body})


def create(url, **body):
    reply = post(url, **body)
    assert reply.status_code == 200, reply.text
    Response.model_validate_json(reply.text, strict=True)
    assert_is_open_response(reply.json())
    return reply.json()


def assert_is_open_response(response):
    assert [name for name in _NEVER_NULL if response.get(name) is None] == []
    assert [name for name in _PRESENT if name not in response] == []


def stream(url, **body):
    reply = post(url, stream=True, **body)
    assert reply.status_code == 200, reply.text
    return events_of(reply.text)


def events_of(text):
    events = []
    *frames, done, rest = text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    for frame in frames:
        name, data = frame.split("\n")
        event = _EVENT.validate_json(data.removeprefix("data: "), strict=True)
        assert (name, event.sequence_number) == (f"event: {event.type}", len(events))
        events.append(json.loads(data.removeprefix("data: ")))
        if "response" in events[-1]:
            assert_is_open_response(events[-1]["response"])
    return events


def comparable(value):
    """Without what differs between two runs of one request."""
    if isinstance(value, dict):
        return {key: comparable(member) for key, member in value.items() if key not in _VARYING}
    return [comparable(member) for member in value] if isinstance(value, list) else value


def summary(item):
    """An item's type and text."""
    if "content" in item:
        return item["type"], "".join(part["text"] for part in item["content"])
    return item["type"], item.get("arguments") or item.get("input") or item.get("output")
