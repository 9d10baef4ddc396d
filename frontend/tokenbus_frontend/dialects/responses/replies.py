"""Unstreamed replies, for the OpenAPI description."""

from typing import Literal, TypedDict

import msgspec

from tokenbus_frontend.dialects.common.openai_replies import ChosenToken, CompletionDetails
from tokenbus_frontend.dialects.responses.fields import TextFields
from tokenbus_frontend.dialects.responses.tools import Choice, ToolFields
from tokenbus_frontend.pipeline.dialect import Json


class OutputText(msgspec.Struct, tag="output_text"):
    text: str
    annotations: list[Json]
    logprobs: list[ChosenToken]


class ReasoningText(msgspec.Struct, tag="reasoning_text"):
    text: str


class _Item(msgspec.Struct):
    id: str
    status: Literal["completed", "incomplete"]


class MessageItem(_Item, tag="message"):
    role: Literal["assistant"]
    content: list[OutputText]


class ReasoningItem(_Item, tag="reasoning"):
    summary: list[Json]
    content: list[ReasoningText]


class FunctionCallItem(_Item, tag="function_call"):
    call_id: str
    name: str
    arguments: str
    namespace: str | msgspec.UnsetType = msgspec.UNSET


class CustomCallItem(_Item, tag="custom_tool_call"):
    call_id: str
    name: str
    input: str
    namespace: str | msgspec.UnsetType = msgspec.UNSET


class LocalShellCallItem(_Item, tag="local_shell_call"):
    call_id: str
    action: Json


class ShellCallItem(_Item, tag="shell_call"):
    call_id: str
    environment: None
    action: Json


class PatchCallItem(_Item, tag="apply_patch_call"):
    call_id: str
    operation: Json


class ToolSearchCallItem(_Item, tag="tool_search_call"):
    call_id: str
    execution: Literal["client"]
    arguments: Json


class ComputerCallItem(_Item, tag="computer_call"):
    call_id: str
    pending_safety_checks: list[Json]
    action: Json | msgspec.UnsetType = msgspec.UNSET
    actions: list[Json] | msgspec.UnsetType = msgspec.UNSET


_BuiltInCallItem = LocalShellCallItem | ShellCallItem | PatchCallItem | ToolSearchCallItem | ComputerCallItem


class InputDetails(TypedDict):
    cached_tokens: int
    cache_write_tokens: int


class Usage(TypedDict):
    input_tokens: int
    input_tokens_details: InputDetails
    output_tokens: int
    output_tokens_details: CompletionDetails
    total_tokens: int


class Response(TypedDict):
    id: str
    object: Literal["response"]
    created_at: int
    completed_at: int | None
    status: Literal["completed", "incomplete", "queued", "in_progress", "failed", "cancelled"]
    error: dict[str, str] | None
    incomplete_details: dict[str, str] | None
    output: list[MessageItem | ReasoningItem | FunctionCallItem | CustomCallItem | _BuiltInCallItem]
    usage: Usage | None
    store: bool
    model: str
    instructions: str | None
    previous_response_id: str | None
    max_output_tokens: int | None
    max_tool_calls: int | None
    temperature: float
    top_p: float
    presence_penalty: float
    frequency_penalty: float
    top_logprobs: int
    tools: list[ToolFields]
    tool_choice: Choice
    parallel_tool_calls: bool
    text: TextFields
    reasoning: dict[str, str | None]
    background: bool
    truncation: str
    service_tier: str
    metadata: dict[str, str]
    prompt_cache_key: str | None
    safety_identifier: str | None
    user: str | None


class Compacted(TypedDict):
    id: str
    object: Literal["response.compaction"]
    created_at: int
    output: list[Json]
    usage: Usage


class InputTokens(TypedDict):
    object: Literal["response.input_tokens"]
    input_tokens: int


class Deleted(TypedDict):
    id: str
    object: Literal["response.deleted"]
    deleted: bool


class ItemList(TypedDict):
    object: Literal["list"]
    data: list[Json]
    first_id: str
    last_id: str
    has_more: bool
