"""The body of a token-in, token-out request."""

from typing import Annotated, Any, Literal

import msgspec

from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.openai_formats import StructuredOutputs
from tokenbus_frontend.dialects.common.openai_sampling import SamplingFields
from tokenbus_frontend.dialects.common.openai_usage import StreamOptions
from tokenbus_frontend.request.validation import MAX_LOGPROBS

Alternatives = Annotated[int, msgspec.Meta(ge=0, le=MAX_LOGPROBS)]


class SamplingParams(SamplingFields, kw_only=True):
    n: ranges.Samples | None = None
    logprobs: Alternatives | None = None
    prompt_logprobs: Alternatives | None = None
    structured_outputs: StructuredOutputs | None = None


class GenerateFields(msgspec.Struct, kw_only=True):
    token_ids: list[int]
    sampling_params: SamplingParams | None = None
    model: str | None = None
    request_id: Annotated[str, msgspec.Meta(max_length=1024)] | None = None
    output_mode: Literal["tokens", "text"] | None = None
    return_token_ids: bool | None = None
    reasoning_ended: bool | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    cache_salt: str | None = None
    priority: Any = None
    service_tier: Any = None
