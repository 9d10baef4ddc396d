"""Unstreamed replies, for the OpenAPI description."""

from typing import Literal, TypedDict

import msgspec

from tokenbus_frontend.pipeline.dialect import Json


class TextBlock(msgspec.Struct, tag="text"):
    text: str


class ThinkingBlock(msgspec.Struct, tag="thinking"):
    thinking: str
    signature: str


class ToolUseBlock(msgspec.Struct, tag="tool_use"):
    id: str
    name: str
    input: Json
    toolset_name: str | None = None


class CompactionBlock(msgspec.Struct, tag="compaction"):
    content: str | None
    signature: str | None = None


class OutputDetails(TypedDict):
    thinking_tokens: int


class Usage(TypedDict):
    input_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int
    output_tokens: int
    output_tokens_details: OutputDetails


class Message(TypedDict):
    id: str
    type: Literal["message"]
    role: Literal["assistant"]
    model: str
    content: list[TextBlock | ThinkingBlock | ToolUseBlock | CompactionBlock]
    stop_reason: Literal[
        "end_turn", "stop_sequence", "tool_use", "max_tokens", "model_context_window_exceeded", "compaction"
    ]
    stop_sequence: str | None
    usage: Usage


class TokenCount(TypedDict):
    input_tokens: int
