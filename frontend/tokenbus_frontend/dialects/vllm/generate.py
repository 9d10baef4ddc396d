"""Parses a token-in, token-out request."""

from functools import partial

from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.common.openai_formats import parse_grammar
from tokenbus_frontend.dialects.common.openai_sampling import ONLY_CHAT_AND_COMPLETIONS, UNSUPPORTED_SAMPLING
from tokenbus_frontend.dialects.common.urgency import is_flex, priority_of
from tokenbus_frontend.dialects.vllm.generate_encoder import ID_PREFIX, GenerateEncoder
from tokenbus_frontend.dialects.vllm.generate_fields import GenerateFields, SamplingParams
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import ApiError, invalid, unsupported
from tokenbus_protocol.job import Grammar

UNSUPPORTED: Unsupported = {
    "content_parts": (),
    "ec_transfer_params": ({},),
    "features": (),
    "kv_transfer_params": ({},),
}
UNSUPPORTED_PARAMS: Unsupported = {
    **UNSUPPORTED_SAMPLING,
    "extra_args": ({},),
    "guided_decoding": (),
    "prompt_logprob_start": (0,),
    "prompt_logprob_token_ids": (),
    "trace_decode_token_ids": (),
}
_CHAT_ONLY: Unsupported = {"logprob_token_ids": (), "truncate_prompt_tokens": ()}
_SPELLING = {
    **{field: f"sampling_params.{field}" for field in SamplingParams.__struct_fields__},
    "grammar": "sampling_params.structured_outputs",
    "prompt": "token_ids",
}


def parse_generate(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    fields = parse_fields(body, GenerateFields)
    params = fields.sampling_params or SamplingParams()
    grammar = _checked_grammar(body, params)
    if grammar is not None and fields.reasoning_ended is False:
        raise unsupported("reasoning_ended", "cannot be false: here a grammar binds from the first token")
    if fields.stream and params.prompt_logprobs is not None:
        raise invalid("sampling_params.prompt_logprobs", "cannot be streamed")
    # The engine scores prompt and output to one depth, and the encoder trims each to its own.
    depths = [depth for depth in (params.logprobs, params.prompt_logprobs) if depth is not None]
    request = GenerationRequest(
        id=new_id(ID_PREFIX),
        model=fields.model,
        prompts=[fields.token_ids],
        sampling=params.sampling(),
        stream=bool(fields.stream),
        n=1 if params.n is None else params.n,
        grammar=grammar,
        logprobs=max(depths, default=None),
        logprobs_cover="all",
        echo=params.prompt_logprobs is not None,
        cache_salt=fields.cache_salt,
        is_flex=is_flex(fields.service_tier),
        priority=priority_of(fields.priority),
        spelling=_SPELLING,
    )
    return Call(request, partial(GenerateEncoder, fields), partial(_default_to_only_model, request))


def _checked_grammar(body: Json, params: SamplingParams) -> Grammar | None:
    """The shared checks name fields as if they were at the top of the body."""
    given = body.get("sampling_params") or {}
    try:
        refuse_unsupported(given, UNSUPPORTED_PARAMS)
        refuse_unsupported(given, _CHAT_ONLY, ONLY_CHAT_AND_COMPLETIONS)
        return parse_grammar(None, params.structured_outputs)
    except ApiError as error:
        raise error.spelled({str(error.field): f"sampling_params.{error.field}"}) from None


async def _default_to_only_model(request: GenerationRequest, pipeline: Pipeline) -> None:
    if not request.model:
        request.model = pipeline.model_name(None)
