"""From a request and its prompts to the jobs that engines run: defaults, and the model's own limits."""

from typing import Any

import msgspec

from tokenbus_frontend.grammar.turn import turn_grammar
from tokenbus_frontend.output.decoder import active_toolset
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import Conversation, GenerationRequest, PromptSource
from tokenbus_frontend.request.errors import invalid, prompt_too_long, unsupported
from tokenbus_frontend.request.events import unpacked_bytes
from tokenbus_frontend.request.meter import Scratch, spend, utf8_size
from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.formats.reading.regions import ResponseFormat
from tokenbus_protocol.job import JOB_OPTIONS, Grammar, Job

_ENGINE_FIELDS = {
    "min_tokens",
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "logit_bias",
    "stop_token_ids",
    "ignore_eos",
    "allowed_token_ids",
}
_RANDOM_SEED = -1
# In a job as it is sent, and in the state of a choice's output.
_SENT_ID_BYTES = 4
_CHOICE_BYTES = 4096
_STOP_BYTES = 320
_ENTRY_BYTES = 64
_NOT_HEEDED = (
    "is not supported by this model's workers: they are of an older release, "
    "or their engine's options rule it out"
)


def make_jobs(
    request: GenerationRequest,
    prompts: list[Prompt],
    card: ModelCard,
    response_format: ResponseFormat,
    bad_words: list[list[int]] | None = None,
) -> list[Job]:
    """One job for each choice. `bad_words` are the request's, as tokens."""
    _check_against_model(request, card)
    # As builtins, `Sampling` has only the fields that are set, which are few.
    given = {**request.api_defaults, **card.generation_defaults, **msgspec.to_builtins(request.sampling)}
    fields: dict[str, Any] = {name: given[name] for name in given if name in _ENGINE_FIELDS}
    if fields.get("top_p") == 0:
        # Only the likeliest token is left. Engines take that only as a temperature.
        fields.update(temperature=0.0, top_p=1.0)
    fields["cache_salt"] = request.cache_salt
    if "seed" in given:
        fields["seed"] = _seed(request, 0)
    if request.logprobs is not None or request.prompt_logprobs is not None:
        fields.update(logprobs=request.logprobs, prompt_logprobs=request.prompt_alternatives)
    if bad_words:
        fields["bad_words"] = bad_words
    if request.logprob_token_ids:
        fields["logprob_token_ids"] = list(dict.fromkeys(request.logprob_token_ids))
    jobs = []
    for source, prompt in zip(request.prompts, prompts, strict=True):
        max_tokens = _max_tokens(request, prompt, card, given.get("max_tokens"))
        grammar = _grammar(request, source, prompt, card, response_format)
        job = Job(
            prompt=prompt.segments or [prompt.token_ids], max_tokens=max_tokens, grammar=grammar, **fields
        )
        if job.min_tokens > job.max_tokens:
            problem = f"is {job.min_tokens}, but at most {job.max_tokens} tokens can be generated"
            raise invalid(request.spell("min_tokens"), problem)
        for option in filter(fields.get, JOB_OPTIONS):
            if option not in card.job_options:
                raise unsupported(request.spell(option), _NOT_HEEDED)
        if request.n > 1 or len(prompts) > 1 or grammar or job.prompt_logprobs is not None:
            spend(_size_of_choices(request, source, prompt, job))
        jobs.append(job)
        if request.n > 1:
            jobs += [
                msgspec.structs.replace(job, seed=_seed(request, sample)) for sample in range(1, request.n)
            ]
    return jobs


def _size_of_choices(request: GenerationRequest, source: PromptSource, prompt: Prompt, job: Job) -> int:
    """Each choice of a prompt is a message of its own on the bus, and has its own reader."""
    ids = len(prompt.token_ids) + len(job.allowed_token_ids) + sum(map(len, job.bad_words))
    grammar = len(job.grammar.source) + len(job.grammar.whitespace_pattern or "") if job.grammar else 0
    size = _CHOICE_BYTES + _SENT_ID_BYTES * (ids + 3 * len(job.logit_bias)) + grammar
    if stops := request.sampling.stop:
        size += _STOP_BYTES * len(stops) + utf8_size("".join(stops))
    if job.prompt_logprobs is not None:
        size += len(prompt.token_ids) * unpacked_bytes(job.prompt_logprobs)
    if job.stop_token_ids:
        size += _ENTRY_BYTES * len(job.stop_token_ids)
    if toolset := active_toolset(source):
        size += _ENTRY_BYTES * len(toolset.tools)
    return request.n * size + grammar


def _grammar(
    request: GenerationRequest,
    source: PromptSource,
    prompt: Prompt,
    card: ModelCard,
    response_format: ResponseFormat,
) -> Grammar | None:
    if not isinstance(source, Conversation):
        return request.grammar
    if card.strict_tools and (toolset := source.toolset) and toolset.choice == "auto":
        tools = [msgspec.structs.replace(tool, strict=True) for tool in toolset.tools]
        source = msgspec.structs.replace(source, toolset=msgspec.structs.replace(toolset, tools=tools))
    if source.toolset is None and request.grammar is None:
        return None
    with Scratch():
        grammar = turn_grammar(response_format, source, prompt.text or "", request.grammar)
    # Engines refuse these beside a grammar, and `strict` alone is not worth a refusal.
    is_advisory = request.grammar is None and source.toolset is not None and source.toolset.choice == "auto"
    sampling = request.sampling
    clashes = sampling.min_tokens or sampling.ignore_eos or sampling.allowed_token_ids
    return None if is_advisory and clashes else grammar


def _max_tokens(request: GenerationRequest, prompt: Prompt, card: ModelCard, default: float | None) -> int:
    room = card.max_model_len - len(prompt.token_ids)
    if room < 1 or not prompt.token_ids:
        field = request.spell("messages" if prompt.is_chat else "prompt")
        if not prompt.token_ids:
            raise invalid(field, "must not be empty")
        raise prompt_too_long(str(len(prompt.token_ids)), card, field)
    wanted = request.sampling.max_tokens
    if wanted is None:
        wanted = int(default or room)
    return min(wanted, room)


def _seed(request: GenerationRequest, sample: int) -> int | None:
    seed = request.sampling.seed
    return None if seed is None or seed == _RANDOM_SEED else (seed + sample) % 2**63


def _check_against_model(request: GenerationRequest, card: ModelCard) -> None:
    for field in ("logprobs", "prompt_logprobs"):
        if (getattr(request, field) or 0) > card.max_logprobs:
            raise invalid(request.spell(field), f"must be at most {card.max_logprobs} for this model")
    sampling = request.sampling
    for field, token_ids in (
        ("logit_bias", sampling.logit_bias),
        ("stop_token_ids", sampling.stop_token_ids),
        ("allowed_token_ids", sampling.allowed_token_ids),
        ("logprob_token_ids", request.logprob_token_ids),
    ):
        for token in token_ids or ():
            if not 0 <= token < card.vocab_size:
                problem = f"has the token id {token}, outside the vocabulary of {card.vocab_size}"
                raise invalid(request.spell(field), problem)
