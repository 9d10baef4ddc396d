"""Parts of replies that several dialects have in OpenAI's shape, for the OpenAPI description."""

from typing import Literal, TypedDict

FinishReason = Literal["stop", "length", "tool_calls"]


class PromptDetails(TypedDict):
    cached_tokens: int


class CompletionDetails(TypedDict):
    reasoning_tokens: int


class Usage(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptDetails
    completion_tokens_details: CompletionDetails


class ScoredToken(TypedDict):
    token: str
    logprob: float
    bytes: list[int]


class ChosenToken(ScoredToken):
    top_logprobs: list[ScoredToken]


class CalledFunction(TypedDict):
    name: str
    arguments: str


class ToolCall(TypedDict):
    id: str
    type: Literal["function"]
    function: CalledFunction


class PromptToken(TypedDict):
    logprob: float
    rank: int | None
    decoded_token: str
