"""Cuts audio where it is quietest. The cuts depend on the samples alone, so every worker makes the same."""

from collections.abc import Iterable, Iterator

import numpy as np

from tokenbus_worker.engines.speech.decoding import Samples

# Longer than the stops within a word, and about as long as the pause after a sentence.
_PAUSE_SECONDS = 0.3
_LOUDEST_SILENCE = 4


def cut_into_windows(pieces: Iterable[Samples], rate: int, seconds: float) -> Iterator[Samples]:
    longest = int(rate * seconds)
    # Given a mere scrap at the end, a model makes up words.
    shortest_rest = longest // 6
    held: Samples = np.empty(0, np.int16)
    for piece in pieces:
        held = np.concatenate([held, piece])
        while len(held) >= longest + shortest_rest:
            window, held = _cut(held, rate, longest * 2 // 3, longest)
            yield window
    if len(held) > longest:
        yield from _cut(held, rate, longest * 2 // 3, len(held) - shortest_rest)
    elif len(held):
        yield held


def halves(window: Samples, rate: int) -> tuple[Samples, Samples]:
    return _cut(window, rate, len(window) // 3, len(window) * 2 // 3)


def is_silent(window: Samples) -> bool:
    return bool(window.min() >= -_LOUDEST_SILENCE and window.max() <= _LOUDEST_SILENCE)


def _cut(samples: Samples, rate: int, earliest: int, latest: int) -> tuple[Samples, Samples]:
    pause = min(int(rate * _PAUSE_SECONDS), (latest - earliest) // 2)
    energy = np.cumsum(samples[earliest:latest].astype(np.int64) ** 2)
    place = earliest + int(np.argmin(energy[pause:] - energy[:-pause])) + pause // 2
    return samples[:place], samples[place:]
