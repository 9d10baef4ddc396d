"""One choice's tokens in, its events out. The events are a pure function of the request and the tokens."""

from collections.abc import Set
from functools import lru_cache
from itertools import compress, count

from tokenbus_frontend.output.echo import echo_prompt, echo_report
from tokenbus_frontend.output.lookout import Lookout, lookout_for
from tokenbus_frontend.output.piece import Piece, Role
from tokenbus_frontend.output.pipeline import Pipeline
from tokenbus_frontend.output.stops import StopMatcher
from tokenbus_frontend.output.writer import EVENT_OF_ROLE, EventWriter
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import Sampling
from tokenbus_frontend.request.events import Echo, Event, FinishReason, Reasoning, Text
from tokenbus_protocol.formats.reading.regions import Region
from tokenbus_protocol.formats.reading.splitter import Splitter
from tokenbus_protocol.job import Job, PromptReport, Scores


@lru_cache(maxsize=8)
def _union(some: frozenset[int], *others: int) -> frozenset[int]:
    """Cached, so that a request's choices share it."""
    return some.union(others)


class ChoiceOutput:
    __slots__ = (
        "_boundary_ids",
        "_call_marker_ids",
        "_drop_first_space",
        "_echoes",
        "_ending_ids",
        "_eos_ids",
        "_index",
        "_is_scored",
        "_keep_stop",
        "_kind",
        "_lookout",
        "_marker_ids",
        "_max_tokens",
        "_min_tokens",
        "_parallel",
        "_pipeline",
        "_plain_texts",
        "_prompt",
        "_skip_special",
        "_splitter",
        "_writer",
        "completion_tokens",
        "done",
        "has_begun",
        "reasoning_tokens",
    )

    def __init__(
        self,
        writer: EventWriter,
        splitter: Splitter,
        sampling: Sampling,
        prompt: Prompt,
        job: Job,
        *,
        eos_ids: frozenset[int],
        marker_ids: Set[int],
        call_marker_ids: Set[int],
        parallel: bool,
        echoes: bool,
        drop_first_space: bool,
        boundary_ids: Set[int] = frozenset(),
    ) -> None:
        self.has_begun = False
        self.done = False
        self._echoes = echoes
        self.completion_tokens = 0
        self.reasoning_tokens = 0
        self._keep_stop = bool(sampling.include_stop_str_in_output)
        self._splitter, self._min_tokens, self._parallel = splitter, job.min_tokens, parallel
        self._writer = writer
        # It waits until a token needs it, unless there are stops: choices share those only if made together.
        self._pipeline = self._make_pipeline(tuple(filter(None, sampling.stop))) if sampling.stop else None
        self._index = writer.index
        self._is_scored = writer.scored
        self._plain_texts = writer.vocabulary.plain_texts
        self._prompt = prompt
        self._max_tokens = job.max_tokens
        self._eos_ids = frozenset() if job.ignore_eos else eos_ids
        self._ending_ids = _union(self._eos_ids, *job.stop_token_ids) if job.stop_token_ids else self._eos_ids
        self._skip_special = sampling.skip_special_tokens is not False
        self._marker_ids = marker_ids
        self._boundary_ids = boundary_ids
        self._call_marker_ids = call_marker_ids
        self._drop_first_space = drop_first_space
        # While nothing is held back: the event that plain text becomes, and what to look out for in it.
        self._kind: type[Text | Reasoning] | None = None
        self._lookout: Lookout | None = None
        if not (splitter.fresh or splitter.region.otherwise or drop_first_space):
            self._let_pass(splitter.region)

    def begin(self, report: PromptReport, events: list[Event]) -> None:
        if self._echoes:
            events.append(echo_report(self._prompt, report, self._writer))

    def echo(self, scores: list[Scores | None] | None) -> Echo:
        return echo_prompt(self._prompt, scores, self._writer)

    def feed(self, token: int, scores: Scores | None, events: list[Event]) -> None:
        """Append the events that this token settles. Once `done`, tokens are ignored."""
        text = self._plain_texts.get(token)
        if text is None:
            text = self._writer.vocabulary.plain_text(token)
        kind, lookout = self._kind, self._lookout
        if kind is None or not text or token in self._ending_ids or (lookout and lookout(text)):
            self._hold(token, scores, events)
        else:
            # No stage could hold or change this token, so it need not visit them.
            self.completion_tokens += 1
            if kind is Reasoning:
                self.reasoning_tokens += 1
            entries = self._writer.plain_entries(token, text, scores, kind) if self._is_scored else None
            events.append(kind(self._index, text, [token], entries))
        if self.completion_tokens >= self._max_tokens:
            self.finish("length", events)

    def finish(self, reason: FinishReason, events: list[Event]) -> None:
        if self._kind is None:
            self._end(reason, None, events)
        else:
            self.done, self._kind = True, None
            self._writer.finish(reason, None, events)

    @property
    def held_tokens(self) -> int:
        """Those that were fed, and that a stage still keeps."""
        return (self._pipeline.held_tokens if self._pipeline else 0) + len(self._writer.ids)

    def reasoning_among(self, tokens: list[int]) -> int:
        """Of the choice's tokens that were not fed: the rest of open reasoning, if a token would end it."""
        if not self._boundary_ids or self._splitter.region.role is not Role.REASONING:
            return 0
        unfed = tokens[self.completion_tokens :]
        return next(compress(count(1), map(self._boundary_ids.__contains__, unfed)), len(unfed))

    def _hold(self, token: int, scores: Scores | None, events: list[Event]) -> None:
        if self.done:
            return
        self.completion_tokens += 1
        pipeline = self._pipeline or self._make_pipeline()
        self.reasoning_tokens += pipeline.push(self._piece(token, scores), events)
        if token in self._ending_ids:
            self._end("stop", None if token in self._eos_ids else token, events)
        elif pipeline.ended:
            self._end("stop", None, events)
        elif pipeline.idle and not self._drop_first_space:
            self._let_pass(pipeline.splitter.region)
        else:
            self._kind = None

    def _make_pipeline(self, stops: tuple[str, ...] = ()) -> Pipeline:
        matcher = StopMatcher(stops, keep_stop=self._keep_stop)
        self._pipeline = Pipeline(
            self._splitter, matcher, self._min_tokens, self._writer, parallel=self._parallel
        )
        return self._pipeline

    def _let_pass(self, region: Region) -> None:
        self._kind = EVENT_OF_ROLE.get(region.role)
        beginnings = self._pipeline.stops.stops.beginnings if self._pipeline else frozenset()
        self._lookout = lookout_for(region, beginnings)

    def _piece(self, token: int, scores: Scores | None) -> Piece:
        vocabulary = self._writer.vocabulary
        hidden = self._skip_special and token in vocabulary.special_ids
        # A malformed call comes back whole, markers and all.
        hidden = hidden and token not in self._call_marker_ids
        if (hidden and token not in self._marker_ids) or (token in self._ending_ids and not self._keep_stop):
            return Piece(token, scores, self.completion_tokens, b"")
        data = vocabulary.raw(token)
        if self._drop_first_space and data:
            data, self._drop_first_space = data.removeprefix(b" "), False
        return Piece(token, scores, self.completion_tokens, data, hidden)

    def _end(self, reason: FinishReason, stop: str | int | None, events: list[Event]) -> None:
        if self.done:
            return
        self.done, self._kind = True, None
        pipeline = self._pipeline or self._make_pipeline()
        self.reasoning_tokens += pipeline.push(None, events, cut=reason == "length")
        if pipeline.ended:
            # Later tokens may have been needed to tell that the stop was in the answer. They do not count.
            reason, stop, self.completion_tokens = "stop", pipeline.stops.found, pipeline.last_number
        self._writer.finish(reason, stop, events)
