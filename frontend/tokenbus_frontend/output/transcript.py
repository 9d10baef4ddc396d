"""A transcript's tokens as events. An EOS ends a window of the audio, and only the worker ends the whole."""

import codecs
import re
from collections.abc import Iterator

from tokenbus_frontend.output.vocabulary import Vocabulary
from tokenbus_frontend.request.events import Event, Finish, FinishReason, Text
from tokenbus_protocol.job import PromptReport, Scores

# Whitespace, and Chinese and Japanese with their punctuation.
_NEEDS_NO_SPACE = re.compile(r"[\s\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")
_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class WindowEnd(Event, gc=False):
    """A window of the audio is over, in a timed transcript. It has no text."""

    # From the start of the audio.
    seconds: float
    # Of the speech, if it is known.
    language: str | None


class TranscriptOutput:
    reasoning_tokens = 0

    def __init__(self, choice: int, vocabulary: Vocabulary, eos_ids: list[int]) -> None:
        self.has_begun = False
        self.done = False
        self.completion_tokens = 0
        self._choice = choice
        self._vocabulary = vocabulary
        self._eos_ids = eos_ids
        self._decoder = _Utf8Decoder("replace")
        self._unsent_ids: list[int] = []
        self._starts_window = True
        self._last_character = " "
        self._window_ends: Iterator[float] = iter(())
        self._language: str | None = None

    def begin(self, report: PromptReport, events: list[Event]) -> None:
        self._window_ends, self._language = iter(report.window_ends), report.language

    def feed(self, token: int, scores: Scores | None, events: list[Event]) -> None:
        self.completion_tokens += 1
        self._unsent_ids.append(token)
        ends_window = token in self._eos_ids
        text = self._decoder.decode(b"" if ends_window else self._bytes(token), final=ends_window)
        if self._starts_window and (text := text.lstrip()):
            self._starts_window = False
            if not (_NEEDS_NO_SPACE.match(self._last_character) or _NEEDS_NO_SPACE.match(text)):
                text = f" {text}"
        if text:
            events.append(Text(self._choice, text, self._unsent_ids, None))
            self._unsent_ids, self._last_character = [], text[-1]
        self._starts_window |= ends_window
        if ends_window and (seconds := next(self._window_ends, None)) is not None:
            events.append(WindowEnd(self._choice, "", self._unsent_ids, None, seconds, self._language))
            self._unsent_ids = []

    def finish(self, reason: FinishReason, events: list[Event]) -> None:
        self.done = True
        events.append(Finish(self._choice, "", self._unsent_ids, None, reason))

    def _bytes(self, token: int) -> bytes:
        vocabulary = self._vocabulary
        data = vocabulary.raw(token)
        # Whisper's timestamps are not marked as special.
        is_marker = data.startswith(b"<|") and data.endswith(b"|>")
        return b"" if is_marker or token in vocabulary.special_ids else data
