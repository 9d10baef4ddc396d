"""OpenTelemetry's SDK, sending over OTLP/HTTP from its own thread. See `tracing.open_tracer`."""

import logging
import threading
from collections.abc import Mapping

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_CLOSE_SECONDS = 2.0


class Tracer:
    def __init__(self, url: str, service: str, instance: str) -> None:
        # These warn of malformed headers, with which any client could fill the log.
        logging.getLogger("opentelemetry.trace").setLevel(logging.ERROR)
        own = Resource.create({"service.name": service, "service.instance.id": instance})
        # Not the global provider, which would collect the spans of every library too.
        self._provider = TracerProvider(
            resource=own.merge(OTELResourceDetector().detect()), shutdown_on_exit=False
        )
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url)))
        self._tracer = self._provider.get_tracer("tokenbus")
        self._propagator = TraceContextTextMapPropagator()

    def start(
        self, name: str, kind: SpanKind, parent: Mapping[str, str], attributes: Mapping[str, str | int]
    ) -> Span:
        """`parent` holds W3C's headers. If they are missing or malformed, the span begins a trace."""
        return self._tracer.start_span(name, self._propagator.extract(parent, Context()), kind, attributes)

    def headers(self, span: Span) -> dict[str, str]:
        headers: dict[str, str] = {}
        self._propagator.inject(headers, set_span_in_context(span))
        return headers

    def close(self) -> None:
        """Sends the last spans, unless the collector would hold up the exit."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(_CLOSE_SECONDS)
