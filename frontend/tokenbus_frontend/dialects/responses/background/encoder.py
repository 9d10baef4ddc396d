"""Renders a background response, with nothing that differs between frontends or readers."""

from orjson import dumps

from tokenbus_frontend.dialects.common.sse import DONE, KEEP_ALIVE
from tokenbus_frontend.dialects.responses.background.record import Record
from tokenbus_frontend.dialects.responses.encoder import ResponseEncoder, error_notice
from tokenbus_frontend.dialects.responses.exchange import Exchange
from tokenbus_frontend.dialects.responses.output import OutputItem
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline.dialect import Json, Progress
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import Event, Usage

# Stops a reader's generation when the record has failed or was cancelled.
RECORD_ENDED = "record_ended"


class BackgroundEncoder(ResponseEncoder):
    def __init__(self, record: Record, exchange: Exchange, after: int, progress: Progress) -> None:
        """Events up to number `after` are left out."""
        super().__init__(exchange, progress)
        self._record = record
        self._after = after
        self._envelope = dict(record.envelope)

    def begin(self) -> bytes:
        self._render_repeated()
        response = self._response([])
        return self._response_frame("created", response) + self._response_frame("queued", response)

    def event(self, event: Event) -> bytes:
        if self._envelope["status"] == "queued":
            self._envelope["status"] = "in_progress"
            return self._response_frame("in_progress", self._response([])) + self.event(event)
        if type(event) is not self._delta_kind:
            return self._turn(event)
        return self._unless_seen(super().event(event))

    def keep_alive(self) -> bytes:
        return KEEP_ALIVE

    def error(self, error: ApiError) -> bytes:
        stage = self._record.journal.state
        if error.code != RECORD_ENDED:
            # Only this reader has failed. The event has no number, since the response goes on.
            return b"event: error\ndata: %b\n\n" % dumps(error_notice(error) | {"type": "error"})
        response = self._record.shown(stage)
        if stage.failure is None:
            # The API has no event for a cancellation.
            return self._response_frame("incomplete", response) + DONE
        notice = self._frame("error", error_notice(stage.failure.error()))
        return notice + self._response_frame("failed", response) + DONE

    def _final(self, usage: Usage, answer: Answer | None) -> Json:
        if self._envelope["status"] == "completed":
            self._envelope["completed_at"] = self._record.journal.state.finished_at
        return super()._final(usage, answer)

    def _response(self, items: list[OutputItem]) -> Json:
        return super()._response(items) | {"store": True}

    def _frame(self, name: str, members: Json) -> bytes:
        return self._unless_seen(super()._frame(name, members))

    def _unless_seen(self, frame: bytes) -> bytes:
        if self._sequence > self._after:
            return frame
        self.gaps.clear()
        return b""
