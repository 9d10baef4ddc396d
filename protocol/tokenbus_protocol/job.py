"""A job: one sequence for an engine to generate, with every default already resolved."""

from typing import Literal

import msgspec

GrammarKind = Literal["json_schema", "json_object", "regex", "choice", "ebnf", "structural_tag"]


class Grammar(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: GrammarKind
    # JSON text for a schema, a list of choices or a structural tag; otherwise the pattern itself.
    source: str = ""
    disable_any_whitespace: bool = False
    disable_additional_properties: bool = False
    whitespace_pattern: str | None = None


class Media(msgspec.Struct, frozen=True):
    """An encoded file, which only the worker's engine turns into tokens."""

    kind: str
    data: bytes
    # Where the client's request has it, for a refusal to name.
    field: str = ""


Segment = list[int] | Media

# Fields that a worker would ignore unless its card lists them in `job_options`.
JOB_OPTIONS = ("allowed_token_ids", "bad_words", "logprob_token_ids", "timed")


class Job(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    prompt: list[Segment]
    # One of the card's abilities, or "prefill": read the prompt for another worker to go on from.
    task: str = "generate"
    # Counts from the start of the answer, however much is resumed. 0 only scores the prompt.
    max_tokens: int
    min_tokens: int = 0
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    seed: int | None = None
    logit_bias: dict[int, float] = {}
    stop_token_ids: list[int] = []
    # If any, only these may be generated.
    allowed_token_ids: list[int] = []
    # Runs of tokens that the answer may not complete.
    bad_words: list[list[int]] = []
    ignore_eos: bool = False
    grammar: Grammar | None = None
    # How many alternatives to report at each position; None reports no scores at all.
    logprobs: int | None = None
    prompt_logprobs: int | None = None
    # If any, the answer's alternatives are these and the token itself, however many `logprobs` says.
    logprob_token_ids: list[int] = []
    cache_salt: str | None = None
    # The digest of a LoRA adapter that the worker holds.
    adapter: str = ""
    # From a prefill worker's report.
    handoff: bytes = b""
    # For speech: its ISO 639-1 code, unless it is to be detected, and text that guides style and spelling.
    language: str | None = None
    hint: str = ""
    # For speech: whether the report must have `window_ends`.
    timed: bool = False
    # For embeddings, and `normalize` for a classifier's activation too. None leaves each to the model.
    dimensions: int | None = None
    normalize: bool | None = None
    # For a pair of texts to classify, if the model tells them apart by token type: where the second begins.
    second_text_at: int | None = None

    def prompt_token_ids(self) -> list[int]:
        """The prompt's text tokens, without its media."""
        return [token for segment in self.prompt if isinstance(segment, list) for token in segment]

    def media(self) -> list[Media]:
        return [segment for segment in self.prompt if isinstance(segment, Media)]

    def options(self) -> list[str]:
        """Those of `JOB_OPTIONS` that it uses."""
        return [name for name in JOB_OPTIONS if getattr(self, name)]


class Scores(msgspec.Struct, array_like=True, gc=False):
    """One position's logprob and exactly the alternatives asked for, best first. All are finite."""

    logprob: float
    top_ids: list[int] = []
    top_logprobs: list[float] = []


LOGPROB_FLOOR = -9999.0


class PromptReport(msgspec.Struct, omit_defaults=True):
    """What an engine knows of the prompt once it has read it. Resumed tokens are no part of it."""

    tokens: int
    cached_tokens: int = 0
    # One for each prompt token, the first None. Only if the job has `prompt_logprobs`.
    scores: list[Scores | None] | None = None
    # The prompt with its images expanded, which is all that a job of the task "images" asks for.
    token_ids: list[int] | None = None
    # The prompt's embedding, or its score for each class: finite little-endian float32s.
    vector: bytes = b""
    # Beside `scores`, if the engine knows: each token's place among all, 1 for the likeliest.
    ranks: list[int | None] | None = None
    # For a timed job: the second at which each window of the audio ends, and the speech's language if known.
    window_ends: list[float] = []
    language: str | None = None
    # Of a prefill: how another engine can fetch the prompt's KV cache. Only engines read it.
    handoff: bytes = b""
