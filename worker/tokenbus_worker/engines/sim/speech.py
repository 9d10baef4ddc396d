"""The simulator's transcripts. Audio is decoded and cut as for a real model, and the words are made up."""

import asyncio
import math
import zlib

from tokenizers import Tokenizer

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job
from tokenbus_worker.engines.base import Cancel, Sink
from tokenbus_worker.engines.reporting import reporting
from tokenbus_worker.engines.sim.author import Author
from tokenbus_worker.engines.speech.decoding import Samples
from tokenbus_worker.engines.speech.transcription import Transcription
from tokenbus_worker.settings import WorkerSettings

_AUDIO_TOKENS_PER_SECOND = 100
_WORDS_PER_SECOND = 2


class SimSpeech:
    def __init__(self, settings: WorkerSettings, card: ModelCard, tokenizer: Tokenizer) -> None:
        self.settings = settings
        self.card = card
        self.tokenizer = tokenizer
        self.author = Author(tokenizer, card, settings.sim_vary)
        self._jobs: set[asyncio.Task[None]] = set()

    def submit(self, job: Job, resumed: list[int], sink: Sink) -> Cancel:
        task = asyncio.create_task(self._run(job, resumed, sink))
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)

        def cancel() -> None:
            task.cancel()

        return cancel

    async def _run(self, job: Job, resumed: list[int], sink: Sink) -> None:
        eos, most_seconds = self.card.eos_token_ids[0], self.settings.max_audio_seconds
        with reporting(sink):
            await Transcription(job, _Recognizer(self, job), eos, most_seconds).run(resumed, sink)


class _Recognizer:
    """Hears the prompt's script in every window, or else words that follow from the samples."""

    rate = 16_000
    window_seconds = 30.0
    lacks_language = False

    def __init__(self, speech: SimSpeech, job: Job) -> None:
        self._speech = speech
        self._job = job
        self.language: str | None = job.language or "en"
        self._hint: list[int] = speech.tokenizer.encode(job.hint, add_special_tokens=False).ids

    async def prompt_tokens(self, window: Samples) -> int:
        return len(self._hint) + math.ceil(len(window) * _AUDIO_TOKENS_PER_SECOND / self.rate)

    async def detect_language(self, window: Samples) -> int:
        raise AssertionError("the simulator lacks no language")

    def set_language(self, token: int) -> None:
        raise AssertionError("the simulator lacks no language")

    async def recognize(self, window: Samples, *, penalize_repeats: bool = False) -> list[int] | None:
        speech, settings = self._speech, self._speech.settings
        sound = list(zlib.crc32(window.tobytes()).to_bytes(4))
        answer = speech.author.answer(self._job, sound + self._hint, 0)
        length = len(answer.script) or math.ceil(len(window) * _WORDS_PER_SECOND / self.rate)
        await asyncio.sleep(length / settings.sim_tokens_per_step * settings.sim_step_ms / 1000)
        return [token for token in answer.tokens(0, length) if token not in speech.card.eos_token_ids]

    def join(self, first: list[int], second: list[int]) -> list[int]:
        return first + second
