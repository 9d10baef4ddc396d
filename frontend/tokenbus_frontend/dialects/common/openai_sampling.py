"""Sampling fields in OpenAI's spelling, with vLLM's additions."""

import msgspec

from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.body import Unsupported
from tokenbus_frontend.request import Sampling

UNSUPPORTED_SAMPLING: Unsupported = {
    "best_of": (1,),
    "ec_transfer_params": ({},),
    "kv_transfer_params": ({},),
    "length_penalty": (1,),
    "logits_processors": (),
    "repetition_detection": ({},),
    "return_token_offsets": (False,),
    "use_beam_search": (False,),
    "vllm_xargs": ({},),
    "watermarking": (False,),
}

ONLY_CHAT_AND_COMPLETIONS = "is supported only on /v1/chat/completions and /v1/completions"


class SamplingFields(msgspec.Struct, kw_only=True):
    max_tokens: ranges.MaxTokens | None = None
    max_completion_tokens: ranges.MaxTokens | None = None
    min_tokens: ranges.MinTokens | None = None
    temperature: ranges.Temperature | None = None
    top_p: ranges.TopP | None = None
    top_k: ranges.TopK | None = None
    min_p: ranges.MinP | None = None
    presence_penalty: ranges.PresencePenalty | None = None
    frequency_penalty: ranges.FrequencyPenalty | None = None
    repetition_penalty: ranges.RepetitionPenalty | None = None
    seed: ranges.Seed | None = None
    logit_bias: dict[int, ranges.LogitBias] | None = None
    stop: str | list[str] | None = None
    stop_token_ids: list[int] | None = None
    ignore_eos: bool | None = None
    include_stop_str_in_output: bool | None = None
    skip_special_tokens: bool | None = None
    allowed_token_ids: list[int] | None = None
    bad_words: list[str] | None = None

    @property
    def max_tokens_field(self) -> str:
        """The newer name wins where a client sends both."""
        return "max_tokens" if self.max_completion_tokens is None else "max_completion_tokens"

    def sampling(self) -> Sampling:
        return Sampling(
            max_tokens=getattr(self, self.max_tokens_field),
            min_tokens=self.min_tokens,
            temperature=self.temperature,
            top_p=self.top_p,
            top_k=self.top_k,
            min_p=self.min_p,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            repetition_penalty=self.repetition_penalty,
            seed=self.seed,
            logit_bias=self.logit_bias,
            stop=[self.stop] if isinstance(self.stop, str) else self.stop,
            stop_token_ids=self.stop_token_ids,
            ignore_eos=self.ignore_eos,
            include_stop_str_in_output=self.include_stop_str_in_output,
            skip_special_tokens=self.skip_special_tokens,
            allowed_token_ids=self.allowed_token_ids,
            bad_words=self.bad_words,
        )
