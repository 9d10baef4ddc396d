"""WebSocket mode: a request is a `response.create` message, and each event of its stream is a message."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import Annotated

import msgspec
import orjson

from tokenbus_frontend.dialects.common.body import parse_fields
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.dialects.responses.create import call_for, parse_exchange
from tokenbus_frontend.dialects.responses.encoder import ResponseEncoder
from tokenbus_frontend.dialects.responses.envelope import envelope, render_usage
from tokenbus_frontend.dialects.responses.exchange import Exchange
from tokenbus_frontend.dialects.responses.websocket_memory import Memory, Remembered
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.http.websocket import WebSocket
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Call, Json, Progress
from tokenbus_frontend.pipeline.socket_route import OpenTurn, SocketRoute
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import ApiError, invalid, unsupported
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.settings import FrontendSettings

# Whatever kept it from being found, the client's remedy is to send the conversation again.
_NOT_FOUND = ("previous_response_not_found", "conversation_incomplete", "store_disabled", "store_unavailable")
_CREATED = b'{"type":"response.created"'
# Of a message as it is put together, framed and buffered.
_COPIES = 4


class LaneField(msgspec.Struct):
    stream_id: Annotated[str, msgspec.Meta(max_length=256)] | None = None


class MessageFields(LaneField, kw_only=True):
    type: str
    generate: bool | None = None
    previous_response_id: str | None = None


class Turn:
    def __init__(self, socket: WebSocket, memory: Memory, visit: Visit, message: bytes) -> None:
        self._socket = socket
        self._memory = memory
        self._visit = visit
        self._lane = _lane_of(message)
        self._ending = b"}" if self._lane is None else b',"stream_id":%b}' % orjson.dumps(self._lane)
        self._previous: str | None = None
        self._steer: Json | None = None
        # A message is sent whole, though a long event is written in pieces.
        self._partial = bytearray()
        self._claimed = 0
        self._exchange: Exchange
        self._encoder: ResponseEncoder

    def parse(self, body: Json) -> Call:
        fields = parse_fields(body, MessageFields)
        if fields.type == "response.steer":
            self._steer = {name: body.get(name) for name in ("previous_response_id", "input")}
            message = "A response cannot be steered. Send the input with the next `response.create`"
            raise ApiError(400, message, code="steering_not_supported")
        if fields.type != "response.create":
            raise unsupported("type", f"is {fields.type[:50]!r}, but only `response.create` is supported")
        if body.get("background"):
            raise unsupported("background", "is not supported on a WebSocket. Use POST /v1/responses")
        self._previous, is_warm_up = fields.previous_response_id, fields.generate is False
        request, self._exchange = parse_exchange(body | {"stream": True}, needs_input=not is_warm_up)
        if (remembered := self._memory.find(self._previous)) is not None:
            self._continue(remembered)
        call = call_for(request, self._exchange)
        call.encoder = self._open_encoder
        if is_warm_up:
            call.resolve = partial(self._warm_up, request)
        return call

    async def whole(self, content: Json | str | Iterator[bytes]) -> None:
        """Only a warm-up has no stream."""
        assert isinstance(content, dict)
        self._visit.status = 200
        done = {"status": "completed", "completed_at": int(time.time()), "usage": render_usage(Usage())}
        self._remember(content["id"], [], [])
        self._send({"type": "response.created", "sequence_number": 0, "response": content})
        self._send({"type": "response.completed", "sequence_number": 1, "response": content | done})

    async def start_stream(self, media_type: str) -> None:
        self._visit.status = 200

    def write_now(self, data: bytes) -> bool:
        events = self._events_completed_by(data)
        if events and events[0].startswith(_CREATED):
            events[0] = b'%b,"headers":%b}' % (events[0][:-1], orjson.dumps(self._headers()))
        return self._send_all(events)

    async def drain(self) -> None:
        await self._socket.drain()

    async def end_stream(self, data: bytes, error: ApiError | None = None) -> None:
        self._visit.error = error
        if error is None:
            events, encoder = self._events_completed_by(data), self._encoder
            if not self._exchange.is_stored:
                self._remember(encoder.id, encoder.output(), encoder.cut_calls)
        else:
            self._memory.forget(self._lane, self._previous)
            events = _events_in(bytes(self._partial) + data)
        self._send_all(events)

    async def error(self, error: ApiError, content: Json) -> None:
        self._memory.forget(self._lane, self._previous)
        if error.field == "previous_response_id" and error.code in _NOT_FOUND:
            message = "The previous response is not on this connection, and was not found in the store"
            error = ApiError(400, message, field=error.field, code="previous_response_not_found")
            content = error_body(error)
        self._visit.status = error.status
        if self._steer is not None:
            self._send(
                {"type": "response.steer.failed", "sequence_number": 0, "steer": self._steer, **content}
            )
            return
        headers = self._headers()
        if error.retry_after is not None:
            headers["retry-after"] = str(error.retry_after)
        # Codex reads the outer headers, and the openai SDK the inner.
        details = content["error"] | {"headers": headers}
        self._send({"type": "error", "status": error.status, "error": details, "headers": headers})

    def _open_encoder(self, progress: Progress) -> ResponseEncoder:
        self._encoder = ResponseEncoder(self._exchange, progress, fails_in_one_event=True)
        return self._encoder

    def _events_completed_by(self, data: bytes) -> list[bytes]:
        whole, end, rest = data.rpartition(b"\n\n")
        if self._partial or rest:
            if (more := _COPIES * (len(self._partial) + len(data)) - self._claimed) > 0:
                self._claim_or_cut(more)
            if end:
                whole, self._partial = bytes(self._partial) + whole, bytearray()
            self._partial += rest
        return _events_in(whole)

    def _claim_or_cut(self, more: int) -> None:
        try:
            self._visit.claim.grow_now(more)
        except ApiError:
            # The event that says so must get through.
            self._partial, self._claimed = bytearray(), sys.maxsize
            raise
        self._claimed += more

    def _headers(self) -> dict[str, str]:
        """What HTTP would have said of this request: its id, and the repairs to its history."""
        return {
            name.decode(): value.decode() for name, value in self._visit.reply_headers if name[:2] == b"x-"
        }

    def _continue(self, remembered: Remembered) -> None:
        """Results that open the input answer the response before. Any later ones are history."""
        earlier = self._exchange.remembered = remembered.items
        calls = {item.get("call_id") for item in earlier} | {None, *remembered.cut_calls}
        results = takewhile(lambda item: item["type"] == "function_call_output", self._exchange.items)
        for index, result in enumerate(results):
            if result.get("call_id") not in calls:
                raise invalid(f"input[{index}].call_id", "names no call of the conversation it continues")

    async def _warm_up(self, request: GenerationRequest, pipeline: Pipeline) -> Json:
        request.model = pipeline.model_name(request.model)
        await pipeline.model(request.model)
        await self._exchange.recall(pipeline.store, pipeline.visit.owner)
        return envelope(self._exchange, request) | {"store": False, "output": []}

    def _remember(self, response_id: str, output: list[Json], cut_calls: list[str]) -> None:
        self._memory.keep(self._lane, response_id, self._exchange.items + output, tuple(cut_calls))

    def _send(self, event: Json) -> None:
        self._send_all([orjson.dumps(event)])

    def _send_all(self, events: list[bytes]) -> bool:
        return self._socket.send(
            events if self._lane is None else [each[:-1] + self._ending for each in events]
        )


def _events_in(stream: bytes) -> list[bytes]:
    """The JSON of each server-sent event, which leaves out `[DONE]`."""
    return [line[6:] for line in stream.split(b"\n") if line.startswith(b"data: {")]


def _lane_of(message: bytes) -> str | None:
    """Read apart from the rest, since a key's limits refuse a message before it is parsed."""
    try:
        return msgspec.json.decode(message, type=LaneField).stream_id if b'"stream_id"' in message else None
    except (ValueError, RecursionError):
        return None


def _open(socket: WebSocket, settings: FrontendSettings) -> OpenTurn:
    return partial(Turn, socket, Memory(settings.max_body_bytes, socket.keep))


ROUTE = SocketRoute(("/v1/responses", "/responses"), _open, error_body)
