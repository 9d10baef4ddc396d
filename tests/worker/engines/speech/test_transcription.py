"""A clip's way through a recognizer that hears, in each second of `tone`, that second's loudness."""

import asyncio
from unittest.mock import Mock

import pytest

from tests.support.audio import tone, wav
from tests.support.processes import wait_until
from tokenbus_protocol.job import Job, Media
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.engines.speech import decoders
from tokenbus_worker.engines.speech.transcription import Transcription

EOS, LANGUAGE, LOUDNESS = 0, 1, 3000


class Ear:
    rate, window_seconds, lacks_language = 16_000, 30, True

    def __init__(self, context=99, penalty_helps=False):
        self.heard, self.detections, self.language = [], 0, None
        self._context, self._penalty_helps = context, penalty_helps

    async def prompt_tokens(self, window):
        return len(window)

    async def detect_language(self, window):
        self.detections += 1
        return LANGUAGE

    def set_language(self, token):
        self.language = token

    async def recognize(self, window, *, penalize_repeats=False):
        tokens = sorted({int(peak) for peak in window[window >= LOUDNESS]})
        self.heard += tokens
        # Later windows end first.
        await asyncio.sleep(0.05 / (len(self.heard) + 1))
        fits = len(window) <= self._context * self.rate or (penalize_repeats and self._penalty_helps)
        return tokens if fits else None

    def join(self, first, second):
        return first + second


class Told:
    def __init__(self):
        self.accepted, self.slices, self.finishes = None, [], []

    def accept(self, prompt_tokens):
        self.accepted = prompt_tokens

    def emit(self, tokens, scores=None, finish=None, prompt=None):
        assert (prompt and prompt.tokens) == (None if self.slices else self.accepted)
        self.slices.append(tokens)
        self.finishes.append(finish)

    @property
    def tokens(self):
        return [token for each in self.slices for token in each]


async def transcribe(data, ear, resumed=()):
    told, job = Told(), Job(prompt=[Media("audio", data)], max_tokens=1)
    await Transcription(job, ear, EOS, 3600).run(list(resumed), told)
    assert told.finishes == [None] * (len(told.slices) - 1) + ["stop"]
    return told


def seconds_in(told):
    return [token - LOUDNESS for token in dict.fromkeys(told.tokens) if token >= LOUDNESS]


async def test_every_second_is_heard_in_order_and_counted():
    told = await transcribe(tone(150), Ear())
    assert (told.tokens[0], seconds_in(told), told.accepted) == (LANGUAGE, list(range(150)), 150 * 16_000)
    assert all(each.index(EOS) == len(each) - 1 for each in told.slices)


async def test_a_resumed_clip_keeps_its_language_and_redoes_no_finished_window():
    whole = await transcribe(tone(150), Ear())
    for done in range(1, len(whole.slices)):
        ear, resumed = Ear(), [token for each in whole.slices[:done] for token in each]
        rest = await transcribe(tone(150), ear, resumed)
        assert (rest.slices, rest.accepted) == (whole.slices[done:], whole.accepted)
        assert (ear.detections, ear.language) == (0, LANGUAGE)
        assert ear.heard == [token for token in rest.tokens if token != EOS]


@pytest.mark.parametrize("ear", [Ear(context=12), Ear(context=0, penalty_helps=True)])
async def test_a_window_that_overflows_the_context_is_still_heard_whole(ear):
    told = await transcribe(tone(40), ear)
    assert (seconds_in(told), told.tokens.count(EOS)) == (list(range(40)), 2)


async def test_a_window_that_never_ends_is_an_error_and_not_a_short_transcript():
    with pytest.raises(Refusal, match="does not fit"):
        await transcribe(tone(40), Ear(context=0))


async def test_silence_is_not_shown_to_the_model():
    ear = Ear(context=0)
    assert ((await transcribe(wav(bytes(64_000)), ear)).tokens, ear.detections) == ([EOS], 0)


async def test_memory_is_given_back_once_after_a_burst_of_clips_also_of_refused_ones(monkeypatch):
    monkeypatch.setattr(decoders, "_malloc_trim", trim := Mock())
    clips = [tone(40), b"no audio", tone(1)]
    await asyncio.gather(*(transcribe(clip, Ear()) for clip in clips), return_exceptions=True)
    assert wait_until(lambda: trim.call_count, "the memory to be given back") == 1
