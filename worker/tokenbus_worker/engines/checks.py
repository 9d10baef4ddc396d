"""What every engine refuses, before a bad value can reach a batch that other jobs share."""

import json
import math
from collections.abc import Collection

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Grammar, Job, PromptReport
from tokenbus_worker.engines.base import Sink

_RANGES = {
    "max_tokens": (0, math.inf),
    "min_tokens": (0, math.inf),
    "temperature": (0, 2),
    "top_p": (0, 1),
    "top_k": (-1, math.inf),
    "min_p": (0, 1),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
}


class Refusal(Exception):
    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.field = field


def end_if_spent(job: Job, resumed: list[int], card: ModelCard, sink: Sink) -> bool:
    """End a resumed job that has no room to go on, as when it comes from a worker with a longer context."""
    if not resumed:
        return False
    prompt_tokens = len(job.prompt_token_ids())
    if len(resumed) < min(job.max_tokens, card.max_model_len - prompt_tokens):
        return False
    sink.accept(prompt_tokens)
    sink.emit([], None if job.logprobs is None else [], "length", PromptReport(prompt_tokens))
    return True


def checked_prompt(job: Job, resumed: list[int], card: ModelCard) -> list[int]:
    """The prompt's token ids, or a `Refusal` of any part of the job."""
    if job.media():
        raise Refusal("This worker takes text only", "prompt")
    prompt = job.prompt_token_ids()
    if not prompt:
        raise Refusal("The prompt is empty", "prompt")
    if len(prompt) >= card.max_model_len:
        raise Refusal(
            f"The prompt is too long: {len(prompt)} tokens leave no room for an answer within "
            f"this model's maximum context length of {card.max_model_len}",
            "prompt",
        )
    _check_ids(prompt, "prompt", card)
    _check_ids(resumed, "prompt", card)
    _check_ids(job.stop_token_ids, "stop_token_ids", card)
    _check_ids(job.logit_bias, "logit_bias", card)
    _check_numbers(job, card)
    if options := job.options():
        _check_options(job, options, card)
    if job.grammar:
        _check_grammar(job.grammar)
    return prompt


def _check_ids(ids: Collection[int], field: str, card: ModelCard) -> None:
    for token in (min(ids), max(ids)) if ids else ():
        if not 0 <= token < card.vocab_size:
            raise Refusal(f"{field} has id {token}, outside the vocabulary of {card.vocab_size}", field)


def _check_options(job: Job, options: list[str], card: ModelCard) -> None:
    for option in options:
        if option not in card.job_options:
            raise Refusal(f"This worker does not take {option}", option)
    if not all(job.bad_words):
        raise Refusal("bad_words has a word of no tokens", "bad_words")
    _check_ids([token for word in job.bad_words for token in word], "bad_words", card)
    _check_ids(job.logprob_token_ids, "logprob_token_ids", card)
    _check_ids(job.allowed_token_ids, "allowed_token_ids", card)
    if not job.allowed_token_ids:
        return
    # With no token left, a sampler takes any.
    if job.grammar:
        raise Refusal("allowed_token_ids cannot be combined with structured output", "allowed_token_ids")
    barred = {word[-1] for word in job.bad_words}
    if job.min_tokens:
        barred.update(job.stop_token_ids, card.eos_token_ids)
    if barred.issuperset(job.allowed_token_ids):
        raise Refusal("bad_words or min_tokens could bar all of allowed_token_ids", "allowed_token_ids")


def _check_numbers(job: Job, card: ModelCard) -> None:
    counts = dict.fromkeys(("logprobs", "prompt_logprobs"), (0, card.max_logprobs))
    for field, (lowest, highest) in (_RANGES | counts).items():
        value = getattr(job, field)
        if value is not None and not lowest <= value <= highest:
            raise Refusal(f"{field} must be from {lowest} to {highest}, not {value}", field)
    for field in ("top_p", "repetition_penalty"):
        if not 0 < getattr(job, field) < math.inf:
            raise Refusal(f"{field} must be finite and above 0", field)
    if not all(-100 <= bias <= 100 for bias in job.logit_bias.values()):
        raise Refusal("logit_bias values must be from -100 to 100", "logit_bias")
    if job.min_tokens > job.max_tokens:
        raise Refusal(f"min_tokens ({job.min_tokens}) is above max_tokens ({job.max_tokens})", "min_tokens")


def _check_grammar(grammar: Grammar) -> None:
    if grammar.kind in ("json_object", "regex", "ebnf"):
        if grammar.kind != "json_object" and not grammar.source:
            raise Refusal(f"The {grammar.kind} is empty", "grammar")
        return
    try:
        value = json.loads(grammar.source)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The {grammar.kind} is not valid JSON: {error}", "grammar") from error
    if grammar.kind == "choice":
        if not (isinstance(value, list) and value and all(isinstance(choice, str) for choice in value)):
            raise Refusal("The choice must be a list of one or more strings", "grammar")
    elif not isinstance(value, dict):
        raise Refusal(f"The {grammar.kind} must be a JSON object", "grammar")
