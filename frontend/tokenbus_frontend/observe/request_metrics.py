"""The metrics that count requests. Each is counted once, at its end, so a token costs nothing."""

from collections.abc import Iterable, Iterator

from prometheus_client.core import Metric

from tokenbus_frontend.fleet.order import Ticket
from tokenbus_frontend.fleet.tracker import FAILOVER_CAUSES
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.observe.ending import Ending
from tokenbus_frontend.observe.tally import Counter, Histogram
from tokenbus_frontend.prompt.repair import REPAIRS

_WAITS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80)
_DURATIONS = (*_WAITS, 160, 320, 640, 1280)
_GAPS = (0.002, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12, 0.2, 0.5, 1, 2.5)
_TOKEN_KINDS = ("prompt", "cached", "completion", "reasoning")


class RequestMetrics:
    def __init__(self) -> None:
        self._requests = Counter(
            "tokenbus_requests", "Requests that have ended", "route", "model", "status", "outcome"
        )
        self._refusals = Counter("tokenbus_refusals", "Requests that were turned away", "model", "cause")
        self._failures = Counter("tokenbus_failures", "Requests that were taken and failed", "model", "cause")
        self._failovers = Counter("tokenbus_failovers", "Jobs that were sent again", "model", "cause")
        self._tokens = Counter("tokenbus_tokens", "Tokens, as in usage records", "model", "kind")
        self._cache_hits = Counter("tokenbus_cache_hits", "Requests with cached prompt tokens", "model")
        self._repairs = Counter(
            "tokenbus_history_repairs", "Prompts whose history was repaired", "model", "kind"
        )
        self._duration = Histogram(
            "tokenbus_request_duration_seconds", "Length of completed generations", _DURATIONS, "model"
        )
        self._queue = Histogram("tokenbus_queue_time_seconds", "The wait for a worker", _WAITS, "model")
        self._first_token = Histogram(
            "tokenbus_time_to_first_token_seconds", "From arrival to the first token", _WAITS, "model"
        )
        self._between_tokens = Histogram(
            "tokenbus_time_between_tokens_seconds", "Mean gap in a request's first choice", _GAPS, "model"
        )

    def count(self, visit: Visit, model: str, ending: Ending) -> None:
        self._requests.counts[visit.route, model, ending.status, ending.outcome] += 1
        if ending.cause is not None:
            errors = self._refusals if ending.outcome == "refused" else self._failures
            errors.counts[model, ending.cause] += 1
        # Work that may wait for hours would drown the waits of the rest.
        is_timed = visit.request is None or not visit.request.is_flex
        if is_timed and (ending.worker is not None or ending.queue_seconds > _WAITS[0]):
            self._queue.observe((model,), ending.queue_seconds)
        if (generation := visit.generation) is None:
            return
        labels, usage, tokens = (model,), ending.usage, self._tokens.counts
        tokens[model, "prompt"] += usage.prompt_tokens
        tokens[model, "completion"] += usage.completion_tokens
        if usage.reasoning_tokens:
            tokens[model, "reasoning"] += usage.reasoning_tokens
        if usage.cached_tokens:
            tokens[model, "cached"] += usage.cached_tokens
            self._cache_hits.counts[labels] += 1
        for prompt in generation.prompts:
            for kind in prompt.repairs:
                self._repairs.counts[model, kind] += 1
        if not is_timed:
            return
        if ending.outcome == "completed":
            self._duration.observe(labels, ending.seconds)
        if ending.first_token_seconds is not None:
            self._first_token.observe(labels, ending.first_token_seconds)
        if generation.seconds_per_token is not None:
            self._between_tokens.observe(labels, generation.seconds_per_token)

    def count_failover(self, ticket: Ticket, cause: str) -> None:
        if (pool := ticket.order.pool) is not None:
            self._failovers.counts[pool.card.names[0], cause] += 1

    def families(self, models: Iterable[str]) -> Iterator[Metric]:
        for model in models:
            self._declare(model)
        counters = (
            self._requests,
            self._refusals,
            self._failures,
            self._failovers,
            self._tokens,
            self._repairs,
        )
        histograms = (self._duration, self._queue, self._first_token, self._between_tokens)
        for each in (*counters, self._cache_hits, *histograms):
            yield each.family()

    def _declare(self, model: str) -> None:
        self._cache_hits.declare(model)
        for counter, values in (
            (self._tokens, _TOKEN_KINDS),
            (self._failovers, FAILOVER_CAUSES),
            (self._repairs, REPAIRS),
            (self._refusals, ("no_worker", "overloaded")),
            (self._failures, ("engine_crashed", "generation_failed", "internal_error")),
        ):
            for value in values:
                counter.declare(model, value)
