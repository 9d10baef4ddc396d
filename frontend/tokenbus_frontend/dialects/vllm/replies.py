"""Unstreamed replies, for the OpenAPI description."""

from typing import Literal, NotRequired, TypedDict

from tokenbus_frontend.dialects.common.openai_replies import FinishReason, Usage
from tokenbus_frontend.dialects.common.openai_replies import PromptToken as PromptToken  # Released here.
from tokenbus_frontend.pipeline.dialect import Json


class TokenChoice(TypedDict):
    index: int
    token_ids: list[int]
    text: NotRequired[str]
    logprobs: Json | None
    finish_reason: FinishReason
    stop_reason: str | int | None


class GeneratedTokens(TypedDict):
    request_id: str
    output_mode: Literal["tokens", "text"]
    model: str
    created: int
    choices: list[TokenChoice]
    usage: Usage
    prompt_logprobs: list[dict[str, PromptToken] | None] | None
    prompt_token_ids: NotRequired[list[int]]


class Tokenized(TypedDict):
    count: int
    max_model_len: int
    tokens: list[int]
    token_strs: list[str] | None


class Detokenized(TypedDict):
    prompt: str


class ServerVersion(TypedDict):
    version: str


class InputUsage(TypedDict):
    prompt_tokens: int
    completion_tokens: Literal[0]
    total_tokens: int


class _InputList(TypedDict):
    id: str
    object: Literal["list"]
    created: int
    model: str
    usage: InputUsage


class PairScore(TypedDict):
    index: int
    object: Literal["score"]
    score: float


class ScoreList(_InputList):
    data: list[PairScore]


class ClassifiedText(TypedDict):
    index: int
    label: str
    probs: list[float]
    num_classes: int


class ClassificationList(_InputList):
    data: list[ClassifiedText]
