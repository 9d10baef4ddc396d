"""Parses a completion request."""

from functools import partial

from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.common.openai_formats import UNSUPPORTED_FORMATS
from tokenbus_frontend.dialects.common.raw_prompts import raw_prompts as raw_prompts  # Released here.
from tokenbus_frontend.dialects.openai.beam_fields import UNSUPPORTED_GENERATION
from tokenbus_frontend.dialects.openai.completions_encoder import BestOfEncoder, CompletionEncoder
from tokenbus_frontend.dialects.openai.fields import GenerationFields
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.tasks.beam_search import NOT_WITH_BEAMS
from tokenbus_frontend.tasks.generate import Generate

UNSUPPORTED: Unsupported = {
    **{field: values for field, values in UNSUPPORTED_GENERATION.items() if field != "best_of"},
    **UNSUPPORTED_FORMATS,
    "prompt_embeds": (),
}
DEFAULT_MAX_TOKENS = 16
# Every prompt repeats the suffix, so a small body could otherwise ask for gigabytes of text.
MAX_REPEATED_CHARACTERS = 32 * 2**20


class CompletionFields(GenerationFields, kw_only=True):
    # Null is the start of a new document.
    prompt: str | list[int | str | list[int]] | None
    logprobs: ranges.Alternatives | None = None
    echo: bool | None = None
    suffix: str | None = None
    best_of: ranges.Samples | None = None


def parse_completion(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    fields = parse_fields(body, CompletionFields)
    prompts = raw_prompts("" if fields.prompt is None else fields.prompt, "prompt")
    request = fields.request(new_id("cmpl-"), prompts, {})
    request.api_defaults = {"max_tokens": DEFAULT_MAX_TOKENS}
    request.numbered_prompts = True
    request.logprobs = fields.logprobs
    if fields.echo:
        request.echo = True
        # Scorers ask for one token and drop the last entry, so even EOS must have one.
        request.logprobs_cover = "all"
    if fields.use_beam_search:
        refuse_unsupported(body, {"suffix": ("",), "best_of": (1, request.n)}, NOT_WITH_BEAMS)
    if fields.suffix:
        request.task = _infill(fields.suffix, request)
    resolve = partial(_start_document, request) if fields.prompt is None and not fields.suffix else None
    # Clients send the default of 1 whatever their `n`.
    if fields.best_of is None or fields.best_of in (1, request.n):
        return Call(request, partial(CompletionEncoder, fields), resolve)
    _sample_more(request, fields.best_of)
    return Call(request, partial(BestOfEncoder, fields), resolve)


async def _start_document(request: GenerationRequest, pipeline: Pipeline) -> None:
    """In training, a document followed BOS, or for lack of one the EOS of the last."""
    model = await pipeline.model(request.model, settle=True)
    request.prompts = [model.prompts.ids_around_text[0] or model.card.eos_token_ids[:1]]


def _infill(suffix: str, request: GenerationRequest) -> Generate:
    if request.echo or request.truncate_prompt_tokens is not None:
        raise invalid("suffix", "cannot be combined with `echo` or `truncate_prompt_tokens`")
    if len(suffix) * len(request.prompts) > MAX_REPEATED_CHARACTERS:
        raise invalid(
            "suffix", f"times the number of prompts may be at most {MAX_REPEATED_CHARACTERS} characters"
        )
    return Generate(suffix)


def _sample_more(request: GenerationRequest, samples: int) -> None:
    if request.stream:
        raise invalid("best_of", "cannot be streamed")
    if not 1 <= request.n <= samples:
        raise invalid("n", f"must be from 1 to `best_of`, got {request.n}")
    request.n, request.logprobs = samples, request.logprobs or 0
    request.spelling = {**request.spelling, "n": "best_of"}
