"""`--usage-log`: a JSON line for each request to a generating route, for billing."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.observe.ending import Ending
from tokenbus_frontend.observe.line_file import LineFile
from tokenbus_frontend.observe.spool import Spool
from tokenbus_protocol.errors import StartupError

# A client can name any model, and a line must fit in one write to a pipe.
_LONGEST_MODEL = 256
# Not orjson, whose results keep kilobytes of spare room each, and many may wait.
_encode = msgspec.json.Encoder().encode


class UsageLog:
    def __init__(self, path: Path) -> None:
        try:
            self.spool = Spool(LineFile(path))
        except OSError as error:
            raise StartupError(f"Cannot open the usage log {path}: {error.strerror}") from None

    def add(self, visit: Visit, ending: Ending) -> None:
        request, usage = visit.request, ending.usage
        served_by = visit.generation if ending.worker else None
        first_token = ending.first_token_seconds
        record = {
            "time": datetime.now(UTC),
            "request_id": visit.id,
            "response_id": request and request.id,
            "key": visit.owner or None,
            "user": request and request.user,
            "model": request and request.model and request.model[:_LONGEST_MODEL],
            "served_model": served_by and served_by.model.card.names[0],
            "weight_version": served_by and served_by.order.weight_version,
            "worker": ending.worker,
            "route": visit.route,
            "status": ending.status,
            "outcome": ending.outcome,
            "error": ending.cause,
            "prompt_tokens": usage.prompt_tokens,
            "cached_tokens": usage.cached_tokens,
            "completion_tokens": usage.completion_tokens,
            "reasoning_tokens": usage.reasoning_tokens,
            "queue_ms": int(ending.queue_seconds * 1000),
            "ttft_ms": None if first_token is None else int(first_token * 1000),
            "duration_ms": int(ending.seconds * 1000),
            "failovers": ending.failovers,
        }
        self.spool.add(_encode(record) + b"\n")


def usage_log_metrics(log: UsageLog | None) -> Iterator[Metric]:
    waiting, errors, lost = (log.spool.waiting, log.spool.write_errors, log.spool.lost) if log else (0, 0, 0)
    yield GaugeMetricFamily("tokenbus_usage_records_waiting", "Usage records not yet written", waiting)
    yield CounterMetricFamily("tokenbus_usage_write_errors", "Failed writes to the usage log", errors)
    yield CounterMetricFamily("tokenbus_usage_records_lost", "Usage records that were dropped", lost)
