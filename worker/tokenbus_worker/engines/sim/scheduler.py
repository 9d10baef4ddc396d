"""The simulator's batch: which jobs run, and what one step gives each. It keeps no time itself."""

from dataclasses import dataclass, field

from tokenbus_protocol.job import Job, PromptReport
from tokenbus_protocol.marks import marks_of
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.engines.sim.author import Answer, Author
from tokenbus_worker.engines.sim.prefix_cache import BLOCK_TOKENS, PrefixCache, block_hashes

# A long prompt is read over several steps, so that other streams go on and a cancel takes effect.
_PREFILL_SECONDS_PER_STEP = 0.05


@dataclass(slots=True, eq=False)
class Sequence:
    job: Job
    prompt: list[int]
    resumed: list[int]
    answer: Answer
    sink: Sink
    position: int
    blocks: list[bytes] = field(default_factory=list)
    # None until the prefill begins.
    prefill_seconds_left: float | None = None
    # Set from then until the first tokens carry it away.
    report: PromptReport | None = None


class Scheduler:
    def __init__(
        self, author: Author, cache: PrefixCache, capacity: int, tokens_per_step: int, prefill_seconds: float
    ) -> None:
        self._author = author
        self._cache = cache
        self._capacity = capacity
        self._tokens_per_step = tokens_per_step
        self._prefill_seconds = prefill_seconds
        # Ordered sets.
        self._waiting: dict[Sequence, None] = {}
        self._running: dict[Sequence, None] = {}

    @property
    def is_idle(self) -> bool:
        return not self._waiting and not self._running

    def add(self, job: Job, prompt: list[int], resumed: list[int], sink: Sink) -> Sequence:
        answer = self._author.answer(job, prompt, len(resumed), resumed)
        sequence = Sequence(job, prompt, list(resumed), answer, sink, position=len(resumed))
        self._waiting[sequence] = None
        return sequence

    def remove(self, sequence: Sequence) -> None:
        self._waiting.pop(sequence, None)
        self._running.pop(sequence, None)

    def prefill(self) -> float:
        """Move waiting jobs into the batch, in order, and say how many seconds that adds to the step."""
        budget = _PREFILL_SECONDS_PER_STEP
        while self._waiting and len(self._running) < self._capacity:
            sequence = next(iter(self._waiting))
            needed = sequence.prefill_seconds_left
            if needed is None:
                needed = self._begin_prefill(sequence)
            if needed > budget:
                sequence.prefill_seconds_left = needed - budget
                return _PREFILL_SECONDS_PER_STEP
            budget -= needed
            marks = marks_of(sequence.prompt + sequence.resumed, sequence.job.cache_salt)
            self._cache.store(sequence.blocks, marks)
            del self._waiting[sequence]
            self._running[sequence] = None
        return _PREFILL_SECONDS_PER_STEP - budget

    def _begin_prefill(self, sequence: Sequence) -> float:
        job, prompt = sequence.job, sequence.prompt
        tokens = prompt + sequence.resumed
        sequence.blocks = block_hashes(tokens, job.cache_salt)
        sequence.report = report = PromptReport(len(prompt))
        cached = 0
        # As in vLLM, the last token is always computed, and all of them if they are to be scored.
        if job.prompt_logprobs is None:
            cached = self._cache.cached_tokens(sequence.blocks[: (len(tokens) - 1) // BLOCK_TOKENS])
            report.cached_tokens = min(cached, len(prompt))
        else:
            report.scores = [None, *self._author.scores(prompt[1:], 1, job.prompt_logprobs)]
            report.ranks = [None, *[1] * (len(prompt) - 1)]
        if job.task == "prefill":
            report.handoff = b"simulated"
        if job.handoff:
            report.cached_tokens = cached = len(prompt) - 1
        return (len(tokens) - cached) * self._prefill_seconds

    def decode(self) -> None:
        for sequence in list(self._running):
            answer, start, alternatives = sequence.answer, sequence.position, sequence.job.logprobs
            end = sequence.position = start + self._tokens_per_step
            finish = None
            if end >= answer.length:
                end, finish = answer.length, answer.finish
                self.remove(sequence)
            tokens = answer.tokens(start, end)
            scores = None
            if alternatives is not None and (listed := sequence.job.logprob_token_ids):
                scores = self._author.listed_scores(tokens, len(sequence.prompt) + start, listed)
            elif alternatives is not None:
                scores = self._author.scores(tokens, len(sequence.prompt) + start, alternatives)
            report, sequence.report = sequence.report, None
            sequence.sink.emit(tokens, scores, finish, report)
