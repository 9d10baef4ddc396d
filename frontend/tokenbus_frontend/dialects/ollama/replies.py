"""Unstreamed replies, for the OpenAPI description. A stream's lines have the same members."""

from typing import Literal, NotRequired, TypedDict

from tokenbus_frontend.pipeline.dialect import Json


class ScoredToken(TypedDict):
    token: str
    logprob: float
    id: NotRequired[int]
    bytes: NotRequired[list[int]]


class ChosenToken(ScoredToken):
    top_logprobs: NotRequired[list[ScoredToken]]


class _Reply(TypedDict):
    model: str
    created_at: str
    done: bool
    done_reason: NotRequired[Literal["stop", "length", "load", "unload"]]
    logprobs: NotRequired[list[ChosenToken]]
    prompt_eval_count: NotRequired[int]
    eval_count: NotRequired[int]
    total_duration: NotRequired[int]
    load_duration: NotRequired[int]
    prompt_eval_duration: NotRequired[int]
    eval_duration: NotRequired[int]


class CalledFunction(TypedDict):
    index: int
    name: str
    arguments: Json


class ToolCall(TypedDict):
    id: str
    function: CalledFunction


class AssistantMessage(TypedDict):
    role: Literal["assistant"]
    content: str
    thinking: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]


class ChatReply(_Reply):
    message: AssistantMessage


class GenerateReply(_Reply):
    response: str
    context: NotRequired[list[int]]
    thinking: NotRequired[str]


class EmbedReply(TypedDict):
    model: str
    embeddings: list[list[float]]
    prompt_eval_count: NotRequired[int]
    total_duration: NotRequired[int]
    load_duration: NotRequired[int]


class OlderEmbedReply(TypedDict):
    embedding: list[float]


class ModelEntry(TypedDict):
    name: str
    model: str
    size: int
    digest: str
    details: Json
    modified_at: NotRequired[str]
    expires_at: NotRequired[str]
    size_vram: NotRequired[int]
    context_length: NotRequired[int]


class ModelList(TypedDict):
    models: list[ModelEntry]


class ModelDetails(TypedDict):
    modified_at: str
    template: str
    parameters: str
    details: Json
    model_info: Json
    capabilities: list[Literal["completion", "tools", "thinking", "vision", "embedding", "insert"]]


class Version(TypedDict):
    version: str
