"""The `/metrics` route, and what frontends and workers both report there."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tokenbus_protocol.process.bus import Bus

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


@dataclass
class _Collector:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def metrics_route(collect: Callable[[], Awaitable[Iterable[Metric]]]) -> Route:
    async def scrape(_: Request) -> Response:
        return Response(generate_latest(_Collector(await collect())), media_type=_TEXT_FORMAT)

    return Route("/metrics", scrape)


def bus_gauge(bus: Bus) -> Metric:
    return GaugeMetricFamily("tokenbus_bus_connected", "1 while connected to NATS", bus.client.is_connected)


def bus_metrics(bus: Bus) -> list[Metric]:
    help = "Messages from the bus that were dropped as unreadable"
    malformed = CounterMetricFamily("tokenbus_bus_malformed_messages", help, bus.malformed_messages)
    return [bus_gauge(bus), malformed]
