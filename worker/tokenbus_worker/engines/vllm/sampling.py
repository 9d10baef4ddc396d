"""Translates a job into vLLM's sampling parameters, keeping out values that would crash a shared batch."""

import json
from typing import Any

from msgspec.structs import replace

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Grammar, Job
from tokenbus_worker.engines.checks import Refusal

# The sizes of fixed tables in vLLM's GPU sampler. Past them it raises inside the engine's step.
_MOST_BIASES = 1024
_MOST_STOP_TOKENS = 128
_MOST_ENTRIES = {"allowed_token_ids": 1024, "bad_words": 128, "logprob_token_ids": 128}
_MOST_BAD_WORD_TOKENS = 1024
# The sampler works in float32, where smaller factors round to 0 and give NaN.
_SMALLEST_FACTOR = 1e-6
_GRAMMAR_KEYS = {
    "json_schema": "json",
    "regex": "regex",
    "ebnf": "grammar",
    "structural_tag": "structural_tag",
}


def check_limits(job: Job, card: ModelCard) -> None:
    if len(job.logit_bias) > _MOST_BIASES:
        raise Refusal(f"logit_bias may have at most {_MOST_BIASES} entries", "logit_bias")
    if job.min_tokens and len({*job.stop_token_ids, *card.eos_token_ids}) > _MOST_STOP_TOKENS:
        message = f"With min_tokens, stop_token_ids and EOS may be at most {_MOST_STOP_TOKENS} ids"
        raise Refusal(message, "stop_token_ids")
    if sum(map(len, job.bad_words)) > _MOST_BAD_WORD_TOKENS:
        raise Refusal(f"bad_words may be at most {_MOST_BAD_WORD_TOKENS} tokens in all", "bad_words")
    for field, most in _MOST_ENTRIES.items():
        if (count := len(getattr(job, field))) > most:
            raise Refusal(f"{field} comes to {count} entries, and may have at most {most}", field)
    if job.grammar is None:
        return
    # A finished grammar allows only EOS, so either of these would leave no token to sample.
    for field in ("min_tokens", "ignore_eos"):
        if getattr(job, field):
            raise Refusal(f"{field} cannot be combined with structured output", field)
    if job.grammar.whitespace_pattern is not None:
        raise Refusal("whitespace_pattern is not supported; see disable_any_whitespace", "grammar")


def continued(job: Job, resumed: list[int]) -> Job:
    """The job that generates what follows `resumed`, by taking it for part of the prompt."""
    return replace(
        job,
        prompt=[*job.prompt, resumed],
        max_tokens=max(job.max_tokens - len(resumed), 0),
        min_tokens=max(job.min_tokens - len(resumed), 0),
    )


def sampling_fields(job: Job, prompt_length: int, card: ModelCard) -> dict[str, Any]:
    # vLLM must generate a token even to score a prompt.
    max_tokens = max(min(job.max_tokens, card.max_model_len - prompt_length), 1)
    return {
        "max_tokens": max_tokens,
        "min_tokens": min(job.min_tokens, max_tokens),
        "temperature": job.temperature if job.temperature >= _SMALLEST_FACTOR else 0.0,
        "top_p": max(job.top_p, _SMALLEST_FACTOR),
        "top_k": job.top_k if 0 < job.top_k < card.vocab_size else 0,
        "min_p": job.min_p,
        "presence_penalty": job.presence_penalty,
        "frequency_penalty": job.frequency_penalty,
        "repetition_penalty": min(max(job.repetition_penalty, _SMALLEST_FACTOR), 1 / _SMALLEST_FACTOR),
        # It is stored as an int64, and -1 would mean no seed.
        "seed": None if job.seed is None else job.seed % 2**63,
        "logit_bias": job.logit_bias or None,
        "stop_token_ids": list(job.stop_token_ids),
        "ignore_eos": job.ignore_eos,
        "allowed_token_ids": job.allowed_token_ids or None,
        # vLLM would fill this from text, and not count its tokens until the engine's step.
        "_bad_words_token_ids": job.bad_words or None,
        "logprobs": None if job.logprob_token_ids else job.logprobs,
        "logprob_token_ids": job.logprob_token_ids or None,
        "prompt_logprobs": job.prompt_logprobs,
    }


def grammar_fields(grammar: Grammar) -> dict[str, Any]:
    if grammar.disable_any_whitespace and grammar.kind in ("json_schema", "json_object"):
        return {"grammar": _compact_json_grammar(grammar)}
    if grammar.kind == "json_object":
        return {"json_object": True}
    if grammar.kind == "choice":
        return {"choice": json.loads(grammar.source)}
    return {
        _GRAMMAR_KEYS[grammar.kind]: grammar.source,
        "disable_additional_properties": grammar.disable_additional_properties,
    }


def _compact_json_grammar(grammar: Grammar) -> str:
    """vLLM takes `disable_any_whitespace` on a request, but heeds only the engine-wide option."""
    import xgrammar
    from vllm.v1.structured_output.backend_xgrammar import has_xgrammar_unsupported_json_features

    schema = grammar.source if grammar.kind == "json_schema" else '{"type": "object"}'
    if has_xgrammar_unsupported_json_features(json.loads(schema)):
        raise ValueError("The JSON schema has features that xgrammar does not support")
    return str(xgrammar.Grammar.from_json_schema(schema, any_whitespace=False, separators=(",", ":")))
