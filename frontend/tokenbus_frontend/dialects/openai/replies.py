"""Unstreamed replies, for the OpenAPI description."""

from typing import Literal, NotRequired, TypedDict

from tokenbus_frontend.dialects.common.openai_replies import (
    CalledFunction,
    ChosenToken,
    FinishReason,
    PromptToken,
    Usage,
)


class _Choice(TypedDict):
    index: int
    finish_reason: FinishReason | Literal["function_call"]
    stop_reason: str | int | None
    token_ids: NotRequired[list[int]]
    prompt_token_ids: NotRequired[list[int]]
    prompt_logprobs: NotRequired[list[dict[str, PromptToken] | None]]


class _Envelope(TypedDict):
    id: str
    created: int
    model: str
    usage: Usage
    service_tier: NotRequired[Literal["flex"]]


class CustomInput(TypedDict):
    name: str
    input: str


class ChatToolCall(TypedDict):
    id: str
    type: Literal["function", "custom"]
    function: NotRequired[CalledFunction]
    custom: NotRequired[CustomInput]


class AssistantMessage(TypedDict):
    role: Literal["assistant"]
    content: str | None
    refusal: None
    reasoning_content: NotRequired[str]
    reasoning: NotRequired[str]
    tool_calls: NotRequired[list[ChatToolCall]]
    function_call: NotRequired[CalledFunction]


class ChatLogprobs(TypedDict):
    content: list[ChosenToken]
    refusal: None


class ChatChoice(_Choice):
    message: AssistantMessage
    logprobs: ChatLogprobs | None


class ChatCompletion(_Envelope):
    object: Literal["chat.completion"]
    choices: list[ChatChoice]
    prompt_token_ids: NotRequired[list[int]]
    prompt_logprobs: NotRequired[list[dict[str, PromptToken] | None]]


class CompletionLogprobs(TypedDict):
    tokens: list[str]
    token_logprobs: list[float | None]
    top_logprobs: list[dict[str, float] | None]
    text_offset: list[int]


class CompletionChoice(_Choice):
    text: str
    logprobs: CompletionLogprobs | None


class Completion(_Envelope):
    object: Literal["text_completion"]
    choices: list[CompletionChoice]


class Embedding(TypedDict):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class EmbeddingUsage(TypedDict):
    prompt_tokens: int
    total_tokens: int


class EmbeddingList(TypedDict):
    id: str
    object: Literal["list"]
    created: int
    model: str
    usage: EmbeddingUsage
    data: list[Embedding]


class Model(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    parent: str | None
    max_model_len: int | None
    abilities: list[str]
    can_chat: bool
    has_worker: bool
    type: Literal["model"]
    display_name: str
    created_at: str
    lifecycle: str
    max_input_tokens: int | None


class ModelList(TypedDict):
    object: Literal["list"]
    data: list[Model]


class TranscriptUsage(TypedDict):
    type: Literal["tokens", "duration"]
    input_tokens: NotRequired[int]
    output_tokens: NotRequired[int]
    total_tokens: NotRequired[int]
    seconds: NotRequired[int]


class TranscriptSegment(TypedDict):
    id: int
    seek: int
    start: float
    end: float
    text: str
    tokens: list[int]
    temperature: float
    compression_ratio: float
    avg_logprob: float
    no_speech_prob: float


class Transcript(TypedDict):
    text: str
    usage: TranscriptUsage
    task: NotRequired[Literal["transcribe", "translate"]]
    language: NotRequired[str]
    duration: NotRequired[float]
    segments: NotRequired[list[TranscriptSegment]]
