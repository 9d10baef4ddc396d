"""The fields that chat completions and completions have in common."""

from typing import Any, Literal

from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.end_user import end_user
from tokenbus_frontend.dialects.common.openai_formats import ResponseFormat, StructuredOutputs, parse_grammar
from tokenbus_frontend.dialects.common.openai_usage import StreamOptions
from tokenbus_frontend.dialects.common.urgency import is_flex, priority_of
from tokenbus_frontend.dialects.openai.beam_fields import BeamFields
from tokenbus_frontend.request import GenerationRequest, PromptSource


class GenerationFields(BeamFields, kw_only=True):
    model: str | None = None
    n: ranges.Samples | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    structured_outputs: StructuredOutputs | None = None
    add_special_tokens: bool | None = None
    cache_salt: str | None = None
    safety_identifier: Any = None
    user: Any = None
    return_token_ids: bool | None = None
    return_tokens_as_token_ids: bool | None = None
    logprob_token_ids: list[int] | None = None
    prompt_logprobs: ranges.Alternatives | None = None
    truncate_prompt_tokens: int | None = None
    truncation_side: Literal["left", "right"] | None = None
    priority: Any = None
    service_tier: Any = None

    def request(self, id: str, prompts: list[PromptSource], spelling: dict[str, str]) -> GenerationRequest:
        grammar_field = "response_format" if self.structured_outputs is None else "structured_outputs"
        return GenerationRequest(
            id=id,
            model=self.model,
            prompts=prompts,
            sampling=self.sampling(),
            task=self.beam_search(),
            stream=bool(self.stream),
            n=1 if self.n is None else self.n,
            grammar=parse_grammar(self.response_format, self.structured_outputs),
            logprobs_cover="all" if self.return_token_ids else "answer",
            logprob_token_ids=self.logprob_token_ids,
            prompt_logprobs=self.prompt_logprobs,
            truncate_prompt_tokens=self.truncate_prompt_tokens,
            truncation_side=self.truncation_side or "left",
            add_special_tokens=self.add_special_tokens,
            cache_salt=self.cache_salt,
            user=end_user(self.safety_identifier, self.user),
            is_flex=is_flex(self.service_tier),
            priority=priority_of(self.priority),
            spelling={"max_tokens": self.max_tokens_field, "grammar": grammar_field, **spelling},
        )
