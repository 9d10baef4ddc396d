"""Renders a v2 chat response."""

from collections.abc import Iterator

from orjson import dumps

from tokenbus_frontend.dialects.common import sse
from tokenbus_frontend.dialects.common.ids import call_id
from tokenbus_frontend.generation.answer import Answer, ChoiceAnswer
from tokenbus_frontend.pipeline.dialect import Encoder, Json, Progress
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import (
    CallArguments,
    CallStart,
    Event,
    Finish,
    Reasoning,
    Text,
    TokenLogprob,
    Usage,
)
from tokenbus_frontend.request.pieces import Later

# Deltas are spliced from bytes because a dict for each token would cost several times as much.
_CONTENT_HEAD = (
    b'event: content-delta\ndata: {"type":"content-delta","index":%d,"delta":{"message":{"content":{"%b":'
)
_CONTENT_TAIL = b"}}}}" + sse.END
_PLAN_HEAD = b'event: tool-plan-delta\ndata: {"type":"tool-plan-delta","delta":{"message":{"tool_plan":'
_PLAN_TAIL = b"}}}" + sse.END
_ARGUMENTS_HEAD = (
    b'event: tool-call-delta\ndata: {"type":"tool-call-delta","index":%d,'
    b'"delta":{"message":{"tool_calls":{"function":{"arguments":'
)
_ARGUMENTS_TAIL = b"}}}}}" + sse.END
_FINISH_REASONS = {"stop": "COMPLETE", "length": "MAX_TOKENS", "tool_calls": "TOOL_CALL"}


class ChatEncoder(Encoder):
    def __init__(self, plans: bool, progress: Progress) -> None:
        """`plans` sends the reasoning as `tool_plan` and not as thinking content."""
        self._plans = plans
        self._progress = progress
        self._contents = 0
        self._has_calls = False
        # The open part: the kind of event that continues it, the bytes around a delta, and its last event.
        self._open: type[Event] | None = None
        self._head = self._tail = self._closing = b""
        self._finish: Finish

    def begin(self) -> bytes:
        return _frame("message-start", id=self._progress.request.id, delta={"message": {"role": "assistant"}})

    def event(self, event: Event) -> bytes:
        opening = b""
        if type(event) is not self._open:
            opening = self._close() + self._start(event)
            if not event.text:
                return opening
        if event.logprobs is not None and self._open is Text:
            tail = b'}}},"logprobs":%b}%b' % (dumps(_logprobs(event)), sse.END)
            return b"".join((opening, self._head, dumps(event.text), tail))
        return b"".join((opening, self._head, dumps(event.text), self._tail))

    def keep_alive(self) -> bytes:
        return sse.KEEP_ALIVE

    def end(self, usage: Usage) -> bytes:
        empty = b"" if self._contents or self._has_calls else self._start_content(Text) + self._close()
        delta = {"finish_reason": _finish_reason(self._finish), "usage": _usage(usage)}
        return empty + _frame("message-end", id=self._progress.request.id, delta=delta) + sse.DONE

    def error(self, error: ApiError) -> bytes:
        delta = {"finish_reason": "ERROR", "error": error.message, "usage": _usage(self._progress.usage())}
        return _frame("message-end", id=self._progress.request.id, delta=delta)

    def whole(self, answer: Answer, usage: Usage) -> Json:
        (choice,) = answer.choices
        content, calls = [], []
        for block in choice.blocks:
            if isinstance(block.first, CallStart):
                calls.append(self._call(block.first, block.text))
            elif isinstance(block.first, Text) or not self._plans:
                content.append(_content(type(block.first), block.text))
        message: Json = {"role": "assistant"}
        if self._plans and choice.reasoning:
            message["tool_plan"] = choice.reasoning
        if content or not calls:
            # Clients read `content[0]` of any answer without calls.
            message["content"] = content or [_content(Text, "")]
        if calls:
            message["tool_calls"] = calls
        reply: Json = {
            "id": self._progress.request.id,
            "finish_reason": _finish_reason(choice.finish),
            "message": message,
            "usage": _usage(usage),
        }
        if self._progress.request.logprobs is not None:
            deltas = _deltas(choice)
            reply["logprobs"] = Later(deltas, _logprobs, 64) if answer.size else list(map(_logprobs, deltas))
        return reply

    def _start(self, event: Event) -> bytes:
        if isinstance(event, CallStart):
            self._has_calls = True
            self._open, self._head, self._tail = CallArguments, _ARGUMENTS_HEAD % event.index, _ARGUMENTS_TAIL
            self._closing = _frame("tool-call-end", index=event.index)
            delta = {"message": {"tool_calls": self._call(event, "")}}
            return _frame("tool-call-start", index=event.index, delta=delta)
        if isinstance(event, Reasoning) and self._plans:
            self._open, self._head, self._tail = Reasoning, _PLAN_HEAD, _PLAN_TAIL
        elif isinstance(event, Reasoning | Text):
            return self._start_content(type(event))
        elif isinstance(event, Finish):
            self._finish = event
        return b""

    def _start_content(self, kind: type[Event]) -> bytes:
        index, content = self._contents, _content(kind, "")
        self._contents += 1
        self._open, self._tail = kind, _CONTENT_TAIL
        self._head = _CONTENT_HEAD % (index, content["type"].encode())
        self._closing = _frame("content-end", index=index)
        return _frame("content-start", index=index, delta={"message": {"content": content}})

    def _close(self) -> bytes:
        closing, self._closing, self._open = self._closing, b"", None
        return closing

    def _call(self, start: CallStart, arguments: str) -> Json:
        id = call_id("call_", self._progress.request.id, start.choice, start.index)
        return {"id": id, "type": "function", "function": {"name": start.name, "arguments": arguments}}


def _content(kind: type[Event], text: str) -> Json:
    key = "thinking" if kind is Reasoning else "text"
    return {"type": key, key: text}


def _deltas(choice: ChoiceAnswer) -> Iterator[Text]:
    """As a stream has them, though the fold has joined some. The entries of one have the same offset."""
    text, start, entries = choice.text, 0, list[TokenLogprob]()
    for entry in choice.logprobs or ():
        if entries and entry.offset != start:
            yield Text(choice.index, text[start : entry.offset], [], entries)
            start, entries = entry.offset, []
        entries.append(entry)
    if entries:
        yield Text(choice.index, text[start:], [], entries)


def _logprobs(event: Event) -> Json:
    entries = event.logprobs or []
    ids, scores = [entry.id for entry in entries], [entry.logprob for entry in entries]
    return {"text": event.text, "token_ids": ids, "logprobs": scores}


def _finish_reason(finish: Finish) -> str:
    if finish.reason == "stop" and isinstance(finish.stop, str):
        return "STOP_SEQUENCE"
    return _FINISH_REASONS[finish.reason]


def _usage(usage: Usage) -> Json:
    tokens = {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}
    return {"billed_units": tokens, "tokens": tokens, "cached_tokens": usage.cached_tokens}


def _frame(kind: str, **members: object) -> bytes:
    return b"event: %b\n%b" % (kind.encode(), sse.frame({"type": kind, **members}))
