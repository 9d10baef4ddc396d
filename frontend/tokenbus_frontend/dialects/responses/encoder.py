"""Renders a response. An unstreamed one goes through the same events, and their bytes are dropped."""

import time

from msgspec import Raw
from orjson import Fragment, dumps

from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.dialects.responses.envelope import envelope, render_usage
from tokenbus_frontend.dialects.responses.exchange import Exchange, without_logprobs
from tokenbus_frontend.dialects.responses.output import (
    MessageItem,
    Notice,
    OutputItem,
    ReasoningItem,
    SummarisedItem,
    call_item,
)
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline.dialect import Encoder, Json, Progress
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import (
    CallArguments,
    CallBroken,
    CallEnd,
    CallStart,
    Event,
    Finish,
    Reasoning,
    Text,
    Usage,
)
from tokenbus_frontend.request.offload import wait_for_turn
from tokenbus_frontend.request.pieces import PIECE_BYTES, Gaps, Later, pieces_of, slices_of

_DONE = b"data: [DONE]\n\n"
# The members of a response that change. The others repeat the request.
_CHANGING = ("status", "completed_at", "error", "incomplete_details", "usage", "store", "output")
# The store encodes a response once more, and compresses it.
_COPIES_TO_STORE = 3
_ITEM_BYTES = 1024


class ResponseEncoder(Encoder):
    gaps: Gaps

    def __init__(self, exchange: Exchange, progress: Progress, *, fails_in_one_event: bool = False) -> None:
        """On a WebSocket, clients end a turn at either event of a failure, and give the other to the next."""
        self._fails_in_one_event = fails_in_one_event
        self.gaps = Gaps()
        self._exchange = exchange
        self._progress = progress
        self.id = progress.request.id
        self._envelope = envelope(exchange, progress.request, progress.job(0))
        self._sequence = -1
        # The items that the stream has announced, and those of them that the response keeps.
        self._announced: list[OutputItem] = []
        self._kept: list[OutputItem] = []
        self._open: OutputItem | None = None
        # The kind of event that adds to the open item, and its delta with gaps for number and text.
        self._delta_kind: type[Event] | None = None
        self._delta = b""
        self._pieces: list[str] = []
        self._built_in_calls = 0
        # The members that repeat the request, rendered once for all events that carry the response.
        self._repeated = b""

    @property
    def held_bytes(self) -> int:
        messages = [item for item in self._announced if isinstance(item, MessageItem)]
        return (
            len(self._repeated)
            + _ITEM_BYTES * len(self._announced)
            + sum([item.entries.size for item in messages])
        )

    @property
    def cut_calls(self) -> list[str]:
        """The ids of the calls that were announced and then cut or broken."""
        cut = [item.render() for item in self._announced if item.status == "incomplete"]
        return [item["call_id"] for item in cut if "call_id" in item]

    def output(self) -> list[Json]:
        """As a later turn needs it."""
        return [without_logprobs(item.render()) for item in self._kept]

    def begin(self) -> bytes:
        self._render_repeated()
        response = self._response(self._announced)
        return self._response_frame("created", response) + self._response_frame("in_progress", response)

    def event(self, event: Event) -> bytes:
        if type(event) is not self._delta_kind:
            return self._turn(event)
        self._pieces.append(event.text)
        if event.logprobs and isinstance(item := self._open, MessageItem):
            delta = {"delta": event.text, "logprobs": item.score(event.logprobs)}
            return self._frame("response.output_text.delta", item.place | delta)
        self._sequence += 1
        return self._delta % (self._sequence, dumps(event.text))

    def keep_alive(self) -> bytes:
        # With the output so far, for clients that replace their own copy of the response with this one.
        return self._response_frame("in_progress", self._response(self._announced))

    async def settle(self, usage: Usage, answer: Answer | None) -> None:
        if self._exchange.is_stored:
            response = self._final(usage, answer)
            for item in response["output"]:
                for part in item["content"] if item["type"] == "message" else ():
                    if isinstance(part["logprobs"], Later):
                        part["logprobs"] = await self._rendered(part["logprobs"])
            await self._exchange.save(response)

    async def _rendered(self, content: object) -> Raw:
        data = bytearray()
        for piece in pieces_of(content):
            self._progress.claim.grow_now(_COPIES_TO_STORE * len(piece))
            data += piece
            await wait_for_turn()
        return Raw(data)

    def end(self, usage: Usage) -> bytes:
        response = self._final(usage, None)
        return self._response_frame(response["status"], response) + _DONE

    def error(self, error: ApiError) -> bytes:
        if self._open is not None:
            self._open.status = "incomplete"
        code = "rate_limit_exceeded" if error.status == 429 else "server_error"
        failure = {"status": "failed", "store": False, "error": {"code": code, "message": error.message}}
        response = self._response(self._kept) | failure | {"completed_at": None, "incomplete_details": None}
        if self._fails_in_one_event:
            return self._response_frame("failed", response | {"output": self.output()})
        notice = self._frame("error", error_notice(error))
        return notice + self._response_frame("failed", response) + _DONE

    def whole(self, answer: Answer, usage: Usage) -> Json:
        return self._final(usage, answer)

    def _render_repeated(self) -> None:
        repeated = {name: value for name, value in self._envelope.items() if name not in _CHANGING}
        self._repeated = dumps(repeated)[:-1]

    def _turn(self, event: Event) -> bytes:
        """An event that is not a delta of the open item."""
        index = len(self._announced)
        match event:
            case Text() | Reasoning():
                thought = SummarisedItem if self._exchange.fields.summary else ReasoningItem
                item = (MessageItem if isinstance(event, Text) else thought)(self.id, index)
                return self._close("completed") + self._start(item, type(event)) + self.event(event)
            case CallStart():
                return self._close("completed") + self._start_call(event.name)
            case CallArguments():
                self._pieces.append(event.text)
            case CallEnd():
                return self._close("completed")
            case CallBroken():
                self._kept = [kept for kept in self._kept if kept is not self._open]
                return self._close("incomplete")
            case Finish():
                return self._finish(event)
        return b""

    def _start_call(self, name: str) -> bytes:
        """A call that the request rules out is shown as text, so that no client runs it."""
        tools, most, index = self._exchange.tools, self._exchange.fields.max_tool_calls, len(self._announced)
        target = tools.target(name)
        self._built_in_calls += target.built_in is not None
        is_too_many = target.built_in is not None and most is not None and self._built_in_calls > most
        if tools.allows(name) and not is_too_many:
            return self._start(call_item(self.id, index, target), CallArguments)
        opening = self._start(MessageItem(self.id, index), CallArguments)
        return opening + self.event(CallArguments(0, f"{name} ", [], None, 0))

    def _start(self, item: OutputItem, delta_kind: type[Event]) -> bytes:
        self._open, self._pieces = item, item.pieces
        if not item.is_held_back:
            self._announce(item)
            name = f"response.{item.text_event}.delta"
            constant = {"type": name, **item.place, **({"logprobs": []} if item.type == "message" else {})}
            head = b"event: %b\ndata: %b" % (name.encode(), dumps(constant)[:-1])
            self._delta_kind, self._delta = delta_kind, head + b',"sequence_number":%d,"delta":%b}\n\n'
        return self._frames(item.opening())

    def _close(self, status: str) -> bytes:
        item, self._open, self._delta_kind = self._open, None, None
        if item is None:
            return b""
        if item.is_held_back:
            if status != "completed":
                return b""
            self._announce(item)
        item.status = status
        return self._frames(item.closing())

    def _announce(self, item: OutputItem) -> None:
        self._announced.append(item)
        self._kept.append(item)

    def _finish(self, finish: Finish) -> bytes:
        if finish.reason == "length":
            self._envelope.update(status="incomplete", incomplete_details={"reason": "max_output_tokens"})
            return self._close("incomplete")
        self._envelope.update(status="completed", completed_at=int(time.time()))
        data = self._close("completed" if self._delta_kind in (Text, Reasoning) else "incomplete")
        if not self._kept:
            # Clients expect a finished response to have some output.
            data += self._start(MessageItem(self.id, len(self._announced)), Text) + self._close("completed")
        return data

    def _final(self, usage: Usage, answer: Answer | None) -> Json:
        if answer is not None and self._envelope["status"] == "in_progress":
            for event in answer.choices[0].events:
                self.event(event)
            self.gaps.clear()
        return self._response(self._kept) | {"usage": render_usage(usage)}

    def _response(self, items: list[OutputItem]) -> Json:
        output = [item.render() for item in items]
        return self._envelope | {"store": self._exchange.is_stored, "output": output}

    def _frames(self, notices: list[Notice]) -> bytes:
        return b"".join([self._frame(f"response.{name}", members) for name, members in notices])

    def _response_frame(self, name: str, response: Json) -> bytes:
        repeated = self._repeated
        head = self.gaps.leave(slices_of(repeated)) if len(repeated) > PIECE_BYTES else repeated
        changing = dumps({member: response[member] for member in _CHANGING}, self.gaps.stand_in)
        return self._frame(f"response.{name}", {"response": Fragment(b"%b,%b" % (head, changing[1:]))})

    def _frame(self, name: str, members: Json) -> bytes:
        self._sequence += 1
        payload = dumps({"type": name, "sequence_number": self._sequence, **members}, self.gaps.stand_in)
        return b"event: %b\ndata: %b\n\n" % (name.encode(), payload)


def error_notice(error: ApiError) -> Json:
    """The API documents the flat fields, but the SDKs raise only on the nested ones."""
    return {"code": error.code, "message": error.message, "param": error.field} | error_body(error)
