"""One clip's way through an engine.

The answer is the detected language's token, if any, then each window's tokens and an EOS. A window is sent
whole, so the EOS tokens of a resumed answer count the windows that are done.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator

from tokenbus_protocol.job import Job, PromptReport
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.engines.speech.decoders import Decoders
from tokenbus_worker.engines.speech.decoding import Samples, check_length, decode
from tokenbus_worker.engines.speech.recognizer import Recognizer
from tokenbus_worker.engines.speech.windows import cut_into_windows, halves, is_silent

_WINDOWS_AT_ONCE = 4
# Nobody says enough in this time to fill a model's context, so the model is rambling.
_SHORTEST_SPLIT_SECONDS = 8
_DECODERS = Decoders()


class Transcription:
    def __init__(self, job: Job, recognizer: Recognizer, eos: int, most_seconds: float) -> None:
        self._data = b"".join(clip.data for clip in job.media())
        self._is_timed = job.timed
        self._recognizer = recognizer
        self._eos = eos
        self._most_seconds = most_seconds

    async def run(self, resumed: list[int], sink: Sink) -> None:
        """Raises `Refusal`: for a bad file, before the job is accepted."""
        with _DECODERS.in_use():
            await self._transcribe(resumed, sink)

    async def _transcribe(self, resumed: list[int], sink: Sink) -> None:
        recognizer = self._recognizer
        ends, prompt_tokens, first_sound = await self._survey()
        count = len(ends)
        sink.accept(prompt_tokens)
        opening = []
        if recognizer.lacks_language and first_sound is not None:
            opening = [] if resumed else [await recognizer.detect_language(first_sound)]
            recognizer.set_language((resumed or opening)[0])
        report: PromptReport | None = PromptReport(prompt_tokens)
        if self._is_timed:
            report = PromptReport(prompt_tokens, window_ends=ends, language=recognizer.language)
        done = resumed.count(self._eos)
        if done >= count:
            sink.emit([], None, "stop", report)
        running: deque[asyncio.Task[list[int]]] = deque()
        windows = self._windows(skip=done)
        try:
            while done < count:
                while len(running) < _WINDOWS_AT_ONCE and (window := await anext(windows, None)) is not None:
                    running.append(asyncio.create_task(self._recognize(window)))
                tokens = await running.popleft()
                done += 1
                sink.emit([*opening, *tokens, self._eos], None, "stop" if done == count else None, report)
                opening, report = [], None
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _survey(self) -> tuple[list[float], int, Samples | None]:
        """Decodes all and keeps one window: an hour of samples is 115 MB, and decoding again is cheap."""
        await _DECODERS.run(lambda: check_length(self._data, self._most_seconds))
        ends: list[float] = []
        samples, prompt_tokens, first_sound = 0, 0, None
        async for window in self._windows():
            samples += len(window)
            ends.append(round(samples / self._recognizer.rate, 3))
            prompt_tokens += await self._recognizer.prompt_tokens(window)
            if first_sound is None and not is_silent(window):
                first_sound = window
        if not ends:
            raise Refusal("The audio is empty", "file")
        return ends, prompt_tokens, first_sound

    async def _windows(self, skip: int = 0) -> AsyncIterator[Samples]:
        rate = self._recognizer.rate
        pieces = decode(self._data, rate, self._most_seconds)
        windows = cut_into_windows(pieces, rate, self._recognizer.window_seconds)
        while (window := await _DECODERS.run(lambda: next(windows, None))) is not None:
            if (skip := skip - 1) < 0:
                yield window

    async def _recognize(self, window: Samples) -> list[int]:
        recognizer = self._recognizer
        # Models hear words in silence.
        if is_silent(window):
            return []
        if (tokens := await recognizer.recognize(window)) is not None:
            return tokens
        if len(window) > _SHORTEST_SPLIT_SECONDS * recognizer.rate:
            first, second = halves(window, recognizer.rate)
            return recognizer.join(await self._recognize(first), await self._recognize(second))
        if (tokens := await recognizer.recognize(window, penalize_repeats=True)) is not None:
            return tokens
        raise Refusal(
            "The transcript of a few seconds of this audio does not fit the model's context", "file"
        )
