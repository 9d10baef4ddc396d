"""A span for each request, under the client's `traceparent`. Imported only when traces are on."""

from opentelemetry.trace import Span, SpanKind, StatusCode

from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.observe.ending import Ending
from tokenbus_protocol.process.tracer import Tracer

_HEADERS = (b"traceparent", b"tracestate")
_METHODS = ("GET", "POST", "DELETE", "HEAD", "OPTIONS", "PUT", "PATCH")


class Spans:
    def __init__(self, tracer: Tracer) -> None:
        self.close = tracer.close
        self._tracer = tracer
        self._by_visit: dict[Visit, Span] = {}
        self._by_order: dict[Order, Span] = {}
        self._orders: dict[Visit, Order] = {}

    def arrived(self, visit: Visit) -> None:
        headers = visit.scope["headers"]
        parent = {name.decode(): value.decode("latin-1") for name, value in headers if name in _HEADERS}
        method = visit.scope["method"] if visit.scope["method"] in _METHODS else "_OTHER"
        attributes = {
            "http.request.method": method,
            "http.route": visit.route,
            "tokenbus.request_id": visit.id,
        }
        span = self._tracer.start(f"{method} {visit.route}", SpanKind.SERVER, parent, attributes)
        self._by_visit[visit] = span

    def generating(self, visit: Visit, order: Order) -> None:
        self._drop_order(visit)
        self._orders[visit] = order
        span = self._by_order[order] = self._by_visit[visit]
        order.trace = self._tracer.headers(span)

    def failed_over(self, ticket: Ticket, cause: str) -> None:
        # An order that only counts a prompt's images has no span.
        if (span := self._by_order.get(ticket.order)) is None:
            return
        details: dict[str, str | int] = {
            "cause": cause,
            "choice": ticket.choice,
            "position": len(ticket.tokens),
        }
        span.add_event("failover", details)

    def left(self, visit: Visit, model: str, ending: Ending) -> None:
        span, usage = self._by_visit.pop(visit), ending.usage
        self._drop_order(visit)
        attributes = {
            "http.response.status_code": ending.status,
            "error.type": ending.cause,
            "tokenbus.outcome": ending.outcome,
            "tokenbus.key": visit.owner or None,
            "gen_ai.request.model": model or None,
        }
        if (generation := visit.generation) is not None:
            attributes |= {
                "gen_ai.response.id": generation.request.id,
                "gen_ai.usage.input_tokens": usage.prompt_tokens,
                "gen_ai.usage.output_tokens": usage.completion_tokens,
                "tokenbus.cached_tokens": usage.cached_tokens,
                "tokenbus.reasoning_tokens": usage.reasoning_tokens,
            }
        span.set_attributes({name: value for name, value in attributes.items() if value is not None})
        if ending.first_token_seconds is not None:
            span.set_attribute("tokenbus.first_token_seconds", ending.first_token_seconds)
        # Only the code, since an error's message may quote the request.
        if ending.outcome == "failed" or ending.status >= 500:
            span.set_status(StatusCode.ERROR, ending.cause)
        span.end()

    def _drop_order(self, visit: Visit) -> None:
        """A visit has a new one for each try."""
        if (order := self._orders.pop(visit, None)) is not None:
            del self._by_order[order]
