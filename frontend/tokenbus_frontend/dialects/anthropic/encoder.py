"""Renders a message."""

from dataclasses import dataclass

from orjson import Fragment, dumps

from tokenbus_frontend.dialects.anthropic import cut_json, signature
from tokenbus_frontend.dialects.anthropic.errors import error_body
from tokenbus_frontend.dialects.anthropic.tools import MEMBER_SEPARATOR
from tokenbus_frontend.dialects.common import sse
from tokenbus_frontend.dialects.common.ids import call_id
from tokenbus_frontend.generation.answer import Answer, Block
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

# Deltas are spliced from bytes because a dict for each token would cost several times as much.
_DELTA_HEAD = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":{%b'
_DELTA_TAIL = b"}}" + sse.END
_DELTA_KEYS: dict[type[Event], bytes] = {
    Text: b'"type":"text_delta","text":',
    Reasoning: b'"type":"thinking_delta","thinking":',
    CallArguments: b'"type":"input_json_delta","partial_json":',
}


@dataclass(slots=True)
class Display:
    hides_thinking: bool
    # Calls of these are sent only when they are over, so that a malformed one is never sent.
    held_tools: set[str | None]
    # The toolsets offered, whose members the model knows as `TOOLSET__MEMBER`.
    toolsets: tuple[str, ...] = ()


class MessageEncoder(Encoder):
    def __init__(self, display: Display, progress: Progress) -> None:
        self._display = display
        self._progress = progress
        self._has_started = False
        self._index = -1
        # The kind of event that continues the open block.
        self._open: type[Event] | None = None
        # The same, unless the block's deltas are hidden.
        self._passing: type[Event] | None = None
        self._head = b""
        self._hidden: list[str] = []
        self._held: list[Event] = []
        self._finish: Finish

    def begin(self) -> bytes:
        """`message_start` waits for the first token, which tells how much of the prompt was cached."""
        return b""

    def event(self, event: Event) -> bytes:
        if type(event) is self._passing:
            return b"".join((self._head, dumps(event.text), _DELTA_TAIL))
        if self._held or (isinstance(event, CallStart) and event.name in self._display.held_tools):
            return self._start_message() + self._hold(event)
        return self._start_message() + self._render(event)

    def keep_alive(self) -> bytes:
        return self._start_message() + frame("ping")

    def end(self, usage: Usage) -> bytes:
        delta = frame("message_delta", delta=self._stop(self._finish, usage), usage=_usage(usage))
        return delta + frame("message_stop")

    def error(self, error: ApiError) -> bytes:
        return b"event: error\n" + sse.frame(error_body(error))

    def whole(self, answer: Answer, usage: Usage) -> Json:
        (choice,) = answer.choices
        content = [self._whole_block(block) for block in choice.blocks]
        return self._message(content, usage) | self._stop(choice.finish, usage)

    def _start_message(self) -> bytes:
        if self._has_started:
            return b""
        self._has_started = True
        usage = self._progress.usage()
        return frame(
            "message_start", message=self._message([], Usage(usage.prompt_tokens, usage.cached_tokens))
        )

    def _hold(self, event: Event) -> bytes:
        self._held.append(event)
        if isinstance(event, CallStart | CallArguments):
            return b""
        held, self._held = self._held, []
        return b"" if isinstance(event, CallBroken) else b"".join(map(self._render, held))

    def _render(self, event: Event) -> bytes:
        if isinstance(event, CallStart):
            return self._stop_block() + self._start_block(CallArguments, event)
        if isinstance(event, CallEnd | CallBroken | Finish):
            if isinstance(event, Finish):
                self._finish = event
            return self._stop_block()
        kind = type(event)
        opening = b"" if kind is self._open else self._stop_block() + self._start_block(kind, event)
        if kind is not self._passing:
            self._hidden.append(event.text)
            return opening
        return b"".join((opening, self._head, dumps(event.text), _DELTA_TAIL))

    def _start_block(self, kind: type[Event], first: Event) -> bytes:
        self._index += 1
        self._open = kind
        self._passing = None if kind is Reasoning and self._display.hides_thinking else kind
        self._head = _DELTA_HEAD % (self._index, _DELTA_KEYS[kind])
        return frame("content_block_start", index=self._index, content_block=self._empty_block(first))

    def _stop_block(self) -> bytes:
        kind, self._open, self._passing = self._open, None, None
        if kind is None:
            return b""
        stop = frame("content_block_stop", index=self._index)
        if kind is not Reasoning:
            return stop
        delta = {"type": "signature_delta", "signature": self._signature("".join(self._hidden))}
        self._hidden.clear()
        return frame("content_block_delta", index=self._index, delta=delta) + stop

    def _empty_block(self, first: Event) -> Json:
        if isinstance(first, CallStart):
            id = call_id("toolu_", self._progress.request.id, first.choice, first.index)
            block = {"type": "tool_use", "id": id, "name": first.name, "input": {}}
            toolset, _, member = first.name.partition(MEMBER_SEPARATOR)
            is_member = member and toolset in self._display.toolsets
            return block | {"name": member, "toolset_name": toolset} if is_member else block
        if isinstance(first, Reasoning):
            return {"type": "thinking", "thinking": "", "signature": ""}
        return {"type": "text", "text": ""}

    def _whole_block(self, block: Block) -> Json:
        empty, text = self._empty_block(block.first), block.text
        if isinstance(block.first, CallStart):
            # Not parsed, so that long numbers and deep nesting arrive as they do in a stream.
            return empty | {"input": Fragment(text if block.is_whole_call else cut_json.closed(text))}
        if isinstance(block.first, Reasoning):
            shown = "" if self._display.hides_thinking else text
            return empty | {"thinking": shown, "signature": self._signature(text)}
        return empty | {"text": text}

    def _signature(self, reasoning: str) -> str:
        return signature.carrying(reasoning) if self._display.hides_thinking else signature.PLAIN

    def _message(self, content: list[Json], usage: Usage) -> Json:
        request = self._progress.request
        return {
            "id": request.id,
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": content,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": _usage(usage),
        }

    def _stop(self, finish: Finish, usage: Usage) -> Json:
        if finish.reason == "stop" and isinstance(finish.stop, str):
            return {"stop_reason": "stop_sequence", "stop_sequence": finish.stop}
        reason = "tool_use" if finish.reason == "tool_calls" else "end_turn"
        if finish.reason == "length":
            is_short = usage.completion_tokens < (self._progress.request.sampling.max_tokens or 0)
            reason = "model_context_window_exceeded" if is_short else "max_tokens"
        return {"stop_reason": reason, "stop_sequence": None}


def _usage(usage: Usage) -> Json:
    """Here the three input counts add up to the prompt, where OpenAI's cached count is a part of it."""
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    }


def frame(kind: str, **members: object) -> bytes:
    return b"event: %b\n%b" % (kind.encode(), sse.frame({"type": kind, **members}))
