"""Renders a transcript."""

import math

from tokenbus_frontend.dialects.common import sse
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.dialects.openai import subtitles
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.output.transcript import WindowEnd
from tokenbus_frontend.pipeline.dialect import Encoder, Json, Progress
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import Event, Usage


class TranscriptEncoder(Encoder):
    def __init__(self, is_plain_text: bool, progress: Progress) -> None:
        self._is_plain_text = is_plain_text
        self._deltas: list[str] = []

    def begin(self) -> bytes:
        return b""

    def event(self, event: Event) -> bytes:
        if not event.text:
            return b""
        self._deltas.append(event.text)
        return sse.frame({"type": "transcript.text.delta", "delta": event.text})

    def keep_alive(self) -> bytes:
        return sse.KEEP_ALIVE

    def end(self, usage: Usage) -> bytes:
        done = {"type": "transcript.text.done", **_transcript("".join(self._deltas), usage)}
        return sse.frame(done) + sse.DONE

    def error(self, error: ApiError) -> bytes:
        return sse.frame(error_body(error))

    def whole(self, answer: Answer, usage: Usage) -> Json | str:
        text = answer.choices[0].text
        return f"{text}\n" if self._is_plain_text else _transcript(text, usage)


class TimedEncoder(TranscriptEncoder):
    """For the formats that have times, none of which is streamed."""

    def __init__(self, form: str, task: str, progress: Progress) -> None:
        super().__init__(False, progress)
        self._form = form
        self._task = task
        self._temperature = progress.request.sampling.temperature or 0.0

    def whole(self, answer: Answer, usage: Usage) -> Json | str:
        [choice] = answer.choices
        segments = subtitles.segments_of(choice.events)
        if self._form != "verbose_json":
            return subtitles.srt(segments) if self._form == "srt" else subtitles.vtt(segments)
        last = next(event for event in reversed(choice.events) if isinstance(event, WindowEnd))
        return {
            "task": self._task,
            "language": "en" if self._task == "translate" else last.language or "unknown",
            "duration": last.seconds,
            "text": choice.text,
            "segments": [subtitles.verbose_segment(*each, self._temperature) for each in enumerate(segments)],
            "usage": {"type": "duration", "seconds": math.ceil(last.seconds)},
        }


def _transcript(text: str, usage: Usage) -> Json:
    counts = {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}
    return {"text": text, "usage": {"type": "tokens", **counts, "total_tokens": usage.total_tokens}}
