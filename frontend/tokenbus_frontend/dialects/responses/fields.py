"""The fields of a request for a response, other than `input`."""

from typing import Annotated, Any, Literal

import msgspec

from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.body import Unsupported
from tokenbus_frontend.dialects.common.end_user import end_user
from tokenbus_frontend.dialects.common.openai_formats import (
    UNSUPPORTED_FORMATS,
    NamedSchema,
    ResponseFormat,
    StructuredOutputs,
    parse_grammar,
)
from tokenbus_frontend.dialects.common.openai_sampling import UNSUPPORTED_SAMPLING, SamplingFields
from tokenbus_frontend.dialects.common.urgency import is_flex, priority_of
from tokenbus_frontend.dialects.responses.tools import Choice, ToolFields
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Conversation, GenerationRequest
from tokenbus_frontend.request.errors import invalid

UNSUPPORTED: Unsupported = {
    **UNSUPPORTED_SAMPLING,
    **UNSUPPORTED_FORMATS,
    "chat_template": (),
    "context_management": (),
    "conversation": (),
    "image": (),
    "moderation": (),
    "n": (1,),
    "previous_input_messages": (),
    "prompt": (),
    "response_format": (),
}
CHAT_ONLY: Unsupported = {"logprob_token_ids": (), "prompt_logprobs": (), "truncate_prompt_tokens": ()}


class TextFormat(msgspec.Struct, omit_defaults=True):
    type: Literal["text", "json_object", "json_schema"]
    name: str | None = None
    description: str | None = None
    schema: Json | None = None
    strict: bool | None = None


class TextFields(msgspec.Struct):
    format: TextFormat | None = None
    verbosity: str | None = None


Summary = Literal["auto", "concise", "detailed", "none"]


class ReasoningFields(msgspec.Struct):
    effort: str | None = None
    summary: Summary | None = None
    # The older name.
    generate_summary: Summary | None = None


class ResponseFields(SamplingFields, kw_only=True):
    model: str | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    stream: bool | None = None
    max_output_tokens: ranges.MaxTokens | None = None
    tools: list[ToolFields] | None = None
    tool_choice: Choice | None = None
    parallel_tool_calls: bool | None = None
    max_tool_calls: Annotated[int, msgspec.Meta(ge=0)] | None = None
    truncation: Literal["auto", "disabled"] | None = None
    text: TextFields | None = None
    reasoning: ReasoningFields | None = None
    include: list[str] | None = None
    top_logprobs: ranges.Alternatives | None = None
    metadata: dict[str, str] | None = None
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None
    user: str | None = None
    chat_template_kwargs: Json | None = None
    structured_outputs: StructuredOutputs | None = None
    cache_salt: str | None = None
    include_reasoning: bool | None = None
    priority: Any = None
    service_tier: Any = None
    background: bool | None = None

    @property
    def max_tokens_field(self) -> str:
        if self.max_output_tokens is None and (self.max_tokens, self.max_completion_tokens) != (None, None):
            return super().max_tokens_field
        return "max_output_tokens"

    @property
    def effort(self) -> str | None:
        return None if self.reasoning is None else self.reasoning.effort

    @property
    def summary(self) -> str | None:
        reasoning = self.reasoning or ReasoningFields()
        asked = reasoning.summary or reasoning.generate_summary
        return None if asked == "none" else asked

    @property
    def text_format(self) -> TextFormat:
        return (self.text and self.text.format) or TextFormat("text")

    def request(self, id: str, conversation: Conversation) -> GenerationRequest:
        wants_logprobs = self.top_logprobs or "message.output_text.logprobs" in (self.include or ())
        return GenerationRequest(
            id=id,
            model=self.model,
            prompts=[conversation],
            sampling=self.sampling(),
            stream=bool(self.stream),
            grammar=parse_grammar(self._response_format(), self.structured_outputs),
            logprobs=(self.top_logprobs or 0) if wants_logprobs else None,
            cache_salt=self.cache_salt,
            user=end_user(self.safety_identifier, self.user),
            is_flex=is_flex(self.service_tier),
            priority=priority_of(self.priority),
            include_reasoning=self.include_reasoning is not False,
            spelling={
                "max_tokens": self.max_tokens_field,
                "messages": "input",
                "logprobs": "top_logprobs",
                "grammar": "text.format" if self.structured_outputs is None else "structured_outputs",
                "reasoning_effort": "reasoning.effort",
            },
        )

    def _response_format(self) -> ResponseFormat:
        form = self.text_format
        if form.type != "json_schema":
            return ResponseFormat(form.type)
        if form.schema is None:
            raise invalid("text.format.schema", "is required when the type is json_schema")
        return ResponseFormat(form.type, NamedSchema(form.schema))
