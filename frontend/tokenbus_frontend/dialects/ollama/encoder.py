"""Renders events as Ollama's lines of JSON, or as one object."""

from codecs import utf_8_decode
from collections.abc import Iterator
from itertools import chain

import orjson

from tokenbus_frontend.dialects.ollama.calls import CallGatherer
from tokenbus_frontend.dialects.ollama.clock import Stopwatch
from tokenbus_frontend.dialects.ollama.context import pack_context
from tokenbus_frontend.dialects.ollama.lines import Lines, as_line, on_one_line
from tokenbus_frontend.dialects.ollama.logprobs import nested, ranked
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline.dialect import Encoder, Json, Progress
from tokenbus_frontend.request import Message
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import (
    Event,
    Finish,
    FinishReason,
    Logprobs,
    PackedLogprobs,
    Reasoning,
    Text,
    TokenLogprob,
    Usage,
)
from tokenbus_frontend.request.pieces import Later


def error_body(error: ApiError) -> Json:
    return {"error": error.message}


class OllamaEncoder(Encoder):
    media_type = "application/x-ndjson"

    def __init__(
        self,
        progress: Progress,
        lines: Lines,
        stopwatch: Stopwatch,
        *,
        ranks_tokens: bool,
        turns: list[Message] | None = None,
    ) -> None:
        """With `turns`, the reply has a `context` of them and the answer."""
        self._progress = progress
        self._lines = lines
        self._stopwatch = stopwatch
        self._ranks_tokens = ranks_tokens
        self._turns = turns
        self._texts: list[str] = []
        self._calls = CallGatherer(progress.request.id)
        self._reason: FinishReason = "stop"
        # The start of a character that the tokens so far have not completed.
        self._unfinished = b""

    def begin(self) -> bytes:
        return b""

    def event(self, event: Event) -> bytes:
        if type(event) is Text:
            if self._turns:
                self._texts.append(event.text)
            return (
                self._scored(event.text, event.logprobs) if event.logprobs else self._lines.delta(event.text)
            )
        if type(event) is Reasoning:
            return self._lines.delta(event.text, is_thinking=True)
        if isinstance(event, Finish):
            self._reason = event.reason
        text, calls = self._calls.feed(event)
        return as_line(self._lines.body(text, tool_calls=calls)) if text or calls else b""

    def keep_alive(self) -> bytes:
        # It leads the next line. The Python SDK would fail on a blank line.
        return b" "

    def end(self, usage: Usage) -> bytes:
        return as_line(self._lines.body("") | self._ending(self._reason, usage))

    def error(self, error: ApiError) -> bytes:
        return as_line(error_body(error))

    def whole(self, answer: Answer, usage: Usage) -> Json:
        [choice] = answer.choices
        calls: list[Json] = []
        for event in choice.events:
            text, whole_calls = (event.text, []) if type(event) is Text else self._calls.feed(event)
            self._texts.append(text)
            calls += whole_calls
        body = self._lines.body("".join(self._texts), thinking=choice.reasoning, tool_calls=calls)
        if entries := choice.logprobs:
            is_packed = isinstance(entries, PackedLogprobs)
            body["logprobs"] = (
                Later(self._logprobs(entries), dict, 64) if is_packed else list(self._logprobs(entries))
            )
        return body | self._ending(choice.finish.reason, usage)

    def _scored(self, text: str, entries: Logprobs) -> bytes:
        if not self._ranks_tokens:
            return self._scored_line(text, entries)
        return b"".join([self._scored_line(self._completed_by(entry), [entry]) for entry in entries])

    def _scored_line(self, text: str, entries: Logprobs) -> bytes:
        logprobs = on_one_line(orjson.dumps(list(self._logprobs(entries))))
        return b'%b,"logprobs":%b}\n' % (self._lines.delta(text).removesuffix(b"}\n"), logprobs)

    def _completed_by(self, entry: TokenLogprob) -> str:
        data = self._unfinished + entry.raw
        text, used = utf_8_decode(data, "replace", False)
        self._unfinished = data[used:]
        return text

    def _logprobs(self, entries: Logprobs) -> Iterator[Json]:
        return chain.from_iterable(map(ranked, entries)) if self._ranks_tokens else map(nested, entries)

    def _ending(self, reason: FinishReason, usage: Usage) -> Json:
        ending: Json = {
            "done": True,
            "done_reason": "length" if reason == "length" else "stop",
            "prompt_eval_count": usage.prompt_tokens,
            "eval_count": usage.completion_tokens,
            **self._stopwatch.durations(self._progress.first_token_at),
        }
        if self._turns:
            ending["context"] = pack_context([*self._turns, Message("assistant", ["".join(self._texts)])])
        return ending
