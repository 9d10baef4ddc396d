"""Unstreamed replies, for the OpenAPI description, and the `meta` that two of them share."""

from typing import Literal, NotRequired, TypedDict

import msgspec

from tokenbus_frontend.dialects.common.openai_replies import ToolCall


class TextContent(msgspec.Struct, tag="text"):
    text: str


class ThinkingContent(msgspec.Struct, tag="thinking"):
    thinking: str


class AssistantMessage(TypedDict):
    role: Literal["assistant"]
    content: NotRequired[list[TextContent | ThinkingContent]]
    tool_plan: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]


class Tokens(TypedDict):
    input_tokens: int
    output_tokens: int


class Usage(TypedDict):
    billed_units: Tokens
    tokens: Tokens
    cached_tokens: int


class ScoredText(TypedDict):
    text: str
    token_ids: list[int]
    logprobs: list[float]


class ChatReply(TypedDict):
    id: str
    finish_reason: Literal["COMPLETE", "STOP_SEQUENCE", "MAX_TOKENS", "TOOL_CALL"]
    message: AssistantMessage
    usage: Usage
    logprobs: NotRequired[list[ScoredText]]


class ApiVersion(TypedDict):
    version: str


class InputTokens(TypedDict):
    input_tokens: int


class Meta(TypedDict):
    api_version: ApiVersion
    billed_units: InputTokens
    tokens: InputTokens


def meta_for(input_tokens: int) -> Meta:
    tokens = InputTokens(input_tokens=input_tokens)
    return Meta(api_version={"version": "2"}, billed_units=tokens, tokens=tokens)


class RankedText(TypedDict):
    text: str


class RankedDocument(TypedDict):
    index: int
    relevance_score: float
    document: NotRequired[RankedText]


class RerankUsage(TypedDict):
    prompt_tokens: int
    total_tokens: int


class Ranking(TypedDict):
    id: str
    model: str
    results: list[RankedDocument]
    usage: RerankUsage
    meta: Meta


# One of its members is called `float`.
_Floats = list[list[float]]


class EmbeddingsByType(TypedDict, total=False):
    float: _Floats
    base64: list[str]
    binary: list[list[int]]
    ubinary: list[list[int]]


class EmbeddedTexts(TypedDict):
    id: str
    response_type: Literal["embeddings_by_type"]
    embeddings: EmbeddingsByType
    texts: list[str]
    meta: Meta
