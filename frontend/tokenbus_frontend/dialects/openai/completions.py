"""Parses a completion request."""

from functools import partial
from typing import cast

from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.common.openai_formats import UNSUPPORTED_FORMATS
from tokenbus_frontend.dialects.common.openai_sampling import UNSUPPORTED_SAMPLING
from tokenbus_frontend.dialects.openai.completions_encoder import CompletionEncoder
from tokenbus_frontend.dialects.openai.fields import GenerationFields
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import PromptSource
from tokenbus_frontend.request.errors import invalid

UNSUPPORTED: Unsupported = {
    **UNSUPPORTED_SAMPLING,
    **UNSUPPORTED_FORMATS,
    "prompt_embeds": (),
    "suffix": ("",),
}
DEFAULT_MAX_TOKENS = 16


class CompletionFields(GenerationFields, kw_only=True):
    prompt: str | list[int | str | list[int]]
    logprobs: ranges.Alternatives | None = None
    echo: bool | None = None


def parse_completion(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    fields = parse_fields(body, CompletionFields)
    request = fields.request(new_id("cmpl-"), raw_prompts(fields.prompt, "prompt"), {})
    request.api_defaults = {"max_tokens": DEFAULT_MAX_TOKENS}
    request.numbered_prompts = True
    request.logprobs = fields.logprobs
    if fields.echo:
        request.echo = True
        # Scorers ask for one token and drop the last entry, so even EOS must have one.
        request.logprobs_cover = "all"
    return Call(request, partial(CompletionEncoder, fields))


def raw_prompts(prompt: str | list[int | str | list[int]], field: str) -> list[PromptSource]:
    if isinstance(prompt, str):
        return [prompt]
    kinds = set(map(type, prompt))
    if int not in kinds:
        return cast(list[PromptSource], prompt)
    if len(kinds) > 1:
        raise invalid(field, "must be a string, a list of token ids, or a list of either")
    return [cast(list[int], prompt)]
