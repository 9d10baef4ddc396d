"""A span for each attempt at a traced request. Imported only when traces are on."""

from opentelemetry.trace import Span, SpanKind, StatusCode

from tokenbus_protocol.messages import Submit
from tokenbus_protocol.process.tracer import Tracer
from tokenbus_worker.run import Run


class Spans:
    def __init__(self, tracer: Tracer, model: str) -> None:
        self._tracer = tracer
        self._model = model
        self._open: dict[Run, Span] = {}

    def started(self, run: Run, submit: Submit) -> None:
        if submit.trace:
            attributes: dict[str, str | int] = {
                "gen_ai.request.model": self._model,
                "tokenbus.attempt": submit.attempt,
                "tokenbus.resumed_tokens": run.resumed,
            }
            self._open[run] = self._tracer.start("generate", SpanKind.CONSUMER, submit.trace, attributes)

    def ended(self, run: Run) -> None:
        if (span := self._open.pop(run, None)) is not None:
            span.set_attributes({"tokenbus.outcome": run.outcome, "tokenbus.generated_tokens": run.generated})
            if run.outcome in ("failed", "crashed"):
                span.set_status(StatusCode.ERROR, run.outcome)
            span.end()
