"""Tells metrics, traces and the usage log of each request."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from prometheus_client import PROCESS_COLLECTOR
from prometheus_client.core import CounterMetricFamily, Metric
from starlette.routing import BaseRoute

from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_frontend.fleet.order import Ticket
from tokenbus_frontend.http.room import Room
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.observe.ending import ending_of
from tokenbus_frontend.observe.fleet_metrics import fleet_gauges, model_labels
from tokenbus_frontend.observe.request_id import name_visit
from tokenbus_frontend.observe.request_metrics import RequestMetrics
from tokenbus_frontend.observe.usage_log import UsageLog, usage_log_metrics
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.process.logs import current_request_id
from tokenbus_protocol.process.metrics import metrics_route
from tokenbus_protocol.process.tracing import open_tracer

if TYPE_CHECKING:
    from tokenbus_frontend.observe.spans import Spans


class Observer:
    def __init__(self, settings: FrontendSettings, fleet: Fleet, room: Room | None = None) -> None:
        # The metrics that other parts keep themselves.
        self.sources: list[Callable[[], Iterable[Metric]]] = []
        self._room = room
        self._fleet = fleet
        self._metrics = RequestMetrics()
        self._spans = _open_spans(settings, fleet.id)
        self._usage_log = None if settings.usage_log is None else UsageLog(settings.usage_log)
        fleet.tracker.on_failover = self._failed_over

    def admin_routes(self) -> list[BaseRoute]:
        return [metrics_route(self._collect)]

    def arrived(self, visit: Visit) -> None:
        name_visit(visit)
        current_request_id.set(visit.id)
        if self._spans is not None:
            self._spans.arrived(visit)

    def generating(self, visit: Visit) -> None:
        """The visit has its generation, which is about to be placed."""
        assert visit.generation is not None
        visit.generation.order.request_id = visit.id
        if self._spans is not None:
            self._spans.generating(visit, visit.generation.order)

    def left(self, visit: Visit) -> None:
        ending, model = ending_of(visit), self._model_label(visit)
        # There is nobody to bill without a key, and anybody could fill the disk.
        if self._usage_log is not None and visit.is_generating and ending.status != 401:
            self._usage_log.add(visit, ending)
        self._metrics.count(visit, model, ending)
        if self._spans is not None:
            self._spans.left(visit, model, ending)

    def forget(self, visit: Visit) -> None:
        """In place of `left`, for an attempt at work that will be made again."""
        if self._spans is not None:
            self._spans.left(visit, self._model_label(visit), ending_of(visit))

    def close(self) -> None:
        """The last request has ended."""
        if self._usage_log is not None:
            self._usage_log.spool.close()
        if self._spans is not None:
            self._spans.close()

    def _model_label(self, visit: Visit) -> str:
        """Only a name that a worker or the operator gave, so that clients cannot add series."""
        if visit.generation is not None:
            return visit.generation.model.card.names[0]
        name = visit.model_name or (visit.request and visit.request.model)
        return self._fleet.first_names.get(name or "", "")

    def _failed_over(self, ticket: Ticket, cause: str) -> None:
        self._metrics.count_failover(ticket, cause)
        if self._spans is not None:
            self._spans.failed_over(ticket, cause)

    async def _collect(self) -> list[Metric]:
        models = model_labels(self._fleet)
        surplus = self._room.surplus_count if self._room else 0
        return [
            *self._metrics.families(models),
            *fleet_gauges(self._fleet, models),
            *usage_log_metrics(self._usage_log),
            CounterMetricFamily("tokenbus_surplus_connections", "Connections past the file limit", surplus),
            *(metric for source in self.sources for metric in source()),
            *PROCESS_COLLECTOR.collect(),
        ]


def _open_spans(settings: FrontendSettings, frontend: str) -> "Spans | None":
    if (tracer := open_tracer(settings, "tokenbus-frontend", frontend)) is None:
        return None
    from tokenbus_frontend.observe.spans import Spans

    return Spans(tracer)
