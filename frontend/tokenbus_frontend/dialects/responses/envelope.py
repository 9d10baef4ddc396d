"""The members of a response that repeat its request, and its usage."""

import time

import msgspec

from tokenbus_frontend.dialects.responses.exchange import Exchange
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.events import Usage


def envelope(exchange: Exchange, request: GenerationRequest) -> Json:
    fields = exchange.fields
    text_format = msgspec.to_builtins(fields.text_format)
    if text_format["type"] == "json_schema":
        text_format.setdefault("name", "response")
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
        "temperature": request.sampling.temperature,
        "top_p": request.sampling.top_p,
        "top_logprobs": fields.top_logprobs or 0,
        "tools": exchange.tools.offered,
        "tool_choice": msgspec.to_builtins(fields.tool_choice or "auto"),
        "parallel_tool_calls": fields.parallel_tool_calls is not False,
        "text": {"format": text_format},
        "reasoning": {"effort": fields.effort, "summary": None},
        "background": False,
        "truncation": "disabled",
        "service_tier": "default",
        "metadata": fields.metadata or {},
        "prompt_cache_key": fields.prompt_cache_key,
        "safety_identifier": fields.safety_identifier,
        "user": fields.user,
    }


def render_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.total_tokens,
    }
