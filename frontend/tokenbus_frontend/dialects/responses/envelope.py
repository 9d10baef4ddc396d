"""The members of a response that repeat its request, and its usage."""

import time

import msgspec

from tokenbus_frontend.dialects.responses.exchange import Exchange
from tokenbus_frontend.dialects.responses.tools import Choice
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.events import Usage
from tokenbus_protocol.job import Job

_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty")


def envelope(exchange: Exchange, request: GenerationRequest, job: Job | None = None) -> Json:
    """`job` has the sampling in force, the model's defaults included."""
    fields = exchange.fields
    text_format = msgspec.to_builtins(fields.text_format)
    if text_format["type"] == "json_schema":
        text_format = {"name": "response", "description": None, "strict": False} | text_format
    return {
        "id": request.id,
        "object": "response",
        "created_at": int(time.time()),
        "completed_at": None,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "usage": None,
        "model": request.model,
        "instructions": fields.instructions,
        "previous_response_id": fields.previous_response_id,
        "max_output_tokens": request.sampling.max_tokens,
        "max_tool_calls": fields.max_tool_calls,
        **{name: getattr(job or _as_asked(request), name) for name in _SAMPLING},
        "top_logprobs": fields.top_logprobs or 0,
        "tools": exchange.tools.offered,
        "tool_choice": _listed_choice(fields.tool_choice or "auto"),
        "parallel_tool_calls": fields.parallel_tool_calls is not False,
        "text": {"format": text_format},
        "reasoning": {"effort": fields.effort, "summary": fields.summary},
        "background": False,
        "truncation": fields.truncation or "disabled",
        "service_tier": "flex" if request.is_flex else "default",
        "metadata": fields.metadata or {},
        "prompt_cache_key": fields.prompt_cache_key,
        "safety_identifier": fields.safety_identifier,
        "user": fields.user,
    }


def _as_asked(request: GenerationRequest) -> Job:
    asked = {name: value for name in _SAMPLING if (value := getattr(request.sampling, name)) is not None}
    return Job(prompt=[], max_tokens=0, **asked)


def _listed_choice(choice: Choice) -> Json | str:
    if isinstance(choice, str):
        return choice
    if choice.mode == "none":
        return "none"
    listed: Json = msgspec.to_builtins(choice)
    return {"mode": "auto"} | listed if choice.type == "allowed_tools" else listed


def render_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.total_tokens,
    }
