"""Parses a v2 chat request."""

import uuid
from functools import partial
from typing import Any, Literal

import msgspec

from tokenbus_frontend.dialects.cohere.documents import Document, place_documents
from tokenbus_frontend.dialects.cohere.encoder import ChatEncoder
from tokenbus_frontend.dialects.cohere.messages import ChatMessage, parse_message
from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.openai_tools import FunctionTool, parse_tools
from tokenbus_frontend.dialects.common.urgency import priority_of
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import Conversation, GenerationRequest, Sampling, Toolset
from tokenbus_frontend.request.errors import unsupported
from tokenbus_protocol.job import Grammar

UNSUPPORTED: Unsupported = {"kv_transfer_params": ({},), "watermarking": (False,)}
_SPELLING = {"top_p": "p", "top_k": "k", "stop": "stop_sequences", "grammar": "response_format"}


class ResponseFormat(msgspec.Struct):
    type: Literal["text", "json_object"]
    json_schema: Json | None = None
    # Version 1's name. Ignoring it would drop the constraint.
    schema: Json | None = None


class Thinking(msgspec.Struct):
    type: Literal["enabled", "disabled"] = "enabled"


class CitationOptions(msgspec.Struct):
    mode: str | None = None


class ChatFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    messages: list[ChatMessage]
    stream: bool | None = None
    tools: list[FunctionTool] | None = None
    strict_tools: bool | None = None
    tool_choice: Literal["REQUIRED", "NONE"] | None = None
    documents: list[str | Document] | None = None
    citation_options: CitationOptions | None = None
    response_format: ResponseFormat | None = None
    safety_mode: Literal["CONTEXTUAL", "STRICT", "OFF"] | None = None
    thinking: Thinking | None = None
    max_tokens: ranges.MaxTokens | None = None
    stop_sequences: list[str] | None = None
    temperature: ranges.Temperature | None = None
    seed: ranges.Seed | None = None
    frequency_penalty: ranges.FrequencyPenalty | None = None
    presence_penalty: ranges.PresencePenalty | None = None
    k: ranges.TopK | None = None
    p: ranges.TopP | None = None
    logprobs: bool | None = None
    chat_template_kwargs: Json | None = None
    cache_salt: str | None = None
    priority: Any = None


def parse_chat(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    fields = parse_fields(body, ChatFields)
    if fields.citation_options and (fields.citation_options.mode or "OFF").upper() not in ("OFF", "DISABLED"):
        raise unsupported("citation_options.mode", "must be OFF: citations are not supported")
    conversation = _conversation(fields)
    request = GenerationRequest(
        id=str(uuid.uuid4()),
        model=fields.model,
        prompts=[conversation],
        sampling=_sampling(fields),
        stream=bool(fields.stream),
        grammar=_grammar(fields.response_format),
        logprobs=0 if fields.logprobs else None,
        cache_salt=fields.cache_salt,
        priority=priority_of(fields.priority),
        api_defaults={"temperature": 0.3, "top_p": 0.75},
        spelling=_SPELLING,
    )
    # A client that offers tools and does not ask for thinking expects to find the reasoning in `tool_plan`.
    plans = bool(fields.tools) and fields.tool_choice != "NONE" and not conversation.thinking
    resolve = partial(place_documents, fields.documents, request, conversation) if fields.documents else None
    return Call(request, partial(ChatEncoder, plans), resolve)


def _conversation(fields: ChatFields) -> Conversation:
    variables = fields.chat_template_kwargs or {}
    if fields.safety_mode is not None:
        variables = {"safety_mode": fields.safety_mode.lower(), **variables}
    return Conversation(
        [parse_message(message, index) for index, message in enumerate(fields.messages)],
        template_kwargs=variables,
        toolset=_toolset(fields),
        thinking=None if fields.thinking is None else fields.thinking.type == "enabled",
    )


def _toolset(fields: ChatFields) -> Toolset | None:
    tools = parse_tools(fields.tools)
    for tool in tools:
        tool.strict = tool.strict or bool(fields.strict_tools)
    if fields.tool_choice == "REQUIRED":
        return Toolset(tools, "required")
    return Toolset(tools, "none" if fields.tool_choice == "NONE" else "auto") if tools else None


def _sampling(fields: ChatFields) -> Sampling:
    return Sampling(
        max_tokens=fields.max_tokens,
        temperature=fields.temperature,
        top_p=fields.p,
        top_k=fields.k,
        presence_penalty=fields.presence_penalty,
        frequency_penalty=fields.frequency_penalty,
        seed=fields.seed,
        stop=fields.stop_sequences,
    )


def _grammar(form: ResponseFormat | None) -> Grammar | None:
    if form is None or form.type == "text":
        return None
    schema = form.json_schema or form.schema
    return Grammar("json_schema", msgspec.json.encode(schema).decode()) if schema else Grammar("json_object")
