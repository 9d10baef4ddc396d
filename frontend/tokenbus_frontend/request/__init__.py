"""The one request type. Every dialect parses into it, and nothing after that knows the dialect."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from tokenbus_protocol.job import Grammar, Media


class ToolCall(msgspec.Struct):
    id: str | None
    name: str
    # JSON text or the parsed object, whichever the dialect has.
    arguments: str | dict[str, Any]


class Message(msgspec.Struct):
    """A turn as the client spelled it; `prompt.messages` normalises it."""

    role: str
    parts: list[str | Media] = []
    reasoning: str | None = None
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    name: str | None = None
    # Where an API joins turns into one: how many of the parts came before the last of them.
    earlier_parts: int = 0


class Tool(msgspec.Struct):
    name: str
    description: str | None = None
    # A JSON schema for the arguments.
    parameters: dict[str, Any] | None = None
    strict: bool = False


class Toolset(msgspec.Struct):
    tools: list[Tool]
    # "required" with `named` set is a call of that tool.
    choice: Literal["auto", "none", "required"] = "auto"
    named: str | None = None
    parallel: bool = True
    # Only earlier items brought the tools, so a model that takes none is served without them.
    is_from_history: bool = False


class Conversation(msgspec.Struct):
    messages: list[Message]
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    template_kwargs: dict[str, Any] = {}
    # None if the request has no tools and demands no call.
    toolset: Toolset | None = None
    # The dialect's thinking switch and effort. The template gets them under the names that templates read.
    thinking: bool | None = None
    reasoning_effort: str | None = None
    # If it is too long for the context. "squeeze" shortens long texts before it drops the oldest turns.
    overflow: Literal["refuse", "drop_turns", "squeeze"] = "refuse"


# Text and token ids are raw prompts: they get no chat template, and their output is never split.
PromptSource = Conversation | str | list[int]


class Sampling(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """What a request template may fill in. None means that the client left the field out."""

    max_tokens: int | None = None
    min_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    logit_bias: dict[int, float] | None = None
    stop: list[str] | None = None
    stop_token_ids: list[int] | None = None
    ignore_eos: bool | None = None
    include_stop_str_in_output: bool | None = None
    skip_special_tokens: bool | None = None
    allowed_token_ids: list[int] | None = None
    bad_words: list[str] | None = None


class TaskOptions(msgspec.Struct, frozen=True, tag=True):
    """The part of a request that only one task has. Each subclass is a `model.task.Task`."""


class GenerationRequest(msgspec.Struct, kw_only=True):
    """Choice `i * n + j` is sample `j` of prompt `i`."""

    # The response's id, in the dialect's style.
    id: str
    model: str | None
    prompts: list[PromptSource]
    sampling: Sampling
    # None generates text.
    task: TaskOptions | None = None
    stream: bool = False
    n: int = 1
    # The API's own sampling defaults, which come last. With no `max_tokens`, the context is the limit.
    api_defaults: Mapping[str, float | int] = {}
    # Binds the answer, but neither the reasoning nor tool calls.
    grammar: Grammar | None = None
    # How many alternatives to report for each token; None reports no logprobs.
    logprobs: int | None = None
    # "answer": entries whose bytes join to the answer. "all": an untrimmed entry for every token id.
    logprobs_cover: Literal["answer", "all"] = "answer"
    # Report these tokens and the chosen one, in place of the likeliest.
    logprob_token_ids: list[int] | None = None
    # Score the prompt with this many alternatives, apart from any echo.
    prompt_logprobs: int | None = None
    # False leaves out the reasoning's text. Its tokens still count.
    include_reasoning: bool = True
    # Keep this many tokens of each prompt, or with -1 as many as leave room for the answer.
    truncate_prompt_tokens: int | None = None
    # The side that is cut off.
    truncation_side: Literal["left", "right"] = "left"
    # Nothing is generated, so a prompt may be longer than the context.
    only_counts: bool = False
    # Repeat a raw prompt before the answer, scored if `logprobs` is set.
    echo: bool = False
    # Whether the tokenizer adds BOS and the like. None: to raw text, but not to a conversation.
    add_special_tokens: bool | None = None
    cache_salt: str | None = None
    # The client's name for its end user. Only usage records read it.
    user: str | None = None
    # Logs call prompt i `ID-i` even if there is only one.
    numbered_prompts: bool = False
    # The dialect's names for fields, for errors: {"max_tokens": "options.num_predict"}.
    spelling: Mapping[str, str] = {}
    # It uses only capacity that no other request wants, and waits for that without a deadline.
    is_flex: bool = False
    # Among its key's own requests, lower goes first.
    priority: int = 0

    @property
    def alternatives(self) -> int:
        """How many an engine reports for each generated token."""
        return len(self.logprob_token_ids or ()) or self.logprobs or 0

    @property
    def is_plain(self) -> bool:
        """Whether it makes one job, which takes little more than its prompt."""
        if len(self.prompts) * self.n > 1 or self.grammar or self.sampling.bad_words or self.repeats_prompt:
            return False
        return not isinstance(source := self.prompts[0], Conversation) or source.toolset is None

    @property
    def repeats_prompt(self) -> bool:
        """Whether each choice begins with an `Echo`."""
        return self.echo or self.prompt_logprobs is not None

    @property
    def prompt_alternatives(self) -> int | None:
        """How many an engine must report for each prompt token. None if the prompt is not scored."""
        echoed = self.logprobs if self.echo else None
        return echoed if self.prompt_logprobs is None else max(self.prompt_logprobs, echoed or 0)

    def spell(self, field: str) -> str:
        return self.spelling.get(field, field)
