"""The ranking of beams, on made-up models."""

import math
import random

from hypothesis import given
from hypothesis import strategies as st

from tokenbus_frontend.generation.beams import Beams
from tokenbus_protocol.job import Scores

EOS = 0
PROMPT_TOKENS = 3


def scores_of(probabilities):
    ids = sorted(range(len(probabilities)), key=lambda token: -probabilities[token])
    return Scores(0.0, ids, [math.log(probabilities[token] / sum(probabilities)) for token in ids])


def search(model, width, max_tokens, length_penalty=1.0):
    """The answer's tokens, and the steps that it took."""
    beams = Beams(
        width=width,
        length_penalty=length_penalty,
        prompt_tokens=PROMPT_TOKENS,
        max_tokens=max_tokens,
        eos_ids={EOS},
        ending_ids={EOS},
        alternatives=None,
    )
    steps = 0
    while beams.open:
        beams.step([model(beam.tokens) for beam in beams.open])
        steps += 1
    return [beam.tokens for beam in beams.ended], steps


def search_without_shortcuts(model, width, max_tokens, length_penalty):
    beams, ended = [(0.0, [])], []
    for _ in range(max_tokens):
        longer = [
            (total + logprob, [*tokens, token])
            for total, tokens in beams
            for token, logprob in zip(
                model(tokens).top_ids[: 2 * width], model(tokens).top_logprobs, strict=False
            )
        ]
        ended += [beam for beam in longer if beam[1][-1] == EOS]
        beams = sorted((beam for beam in longer if beam[1][-1] != EOS), reverse=True)[:width]

    def rank(beam):
        return beam[0] / (PROMPT_TOKENS + len(beam[1]) - beam[1].count(EOS)) ** length_penalty

    return [tokens for _, tokens in sorted(ended + beams, key=rank, reverse=True)[:width]]


def test_a_second_best_token_wins_if_what_follows_it_is_likelier():
    def model(tokens):
        return scores_of({(): [1, 50, 40, 9], (2,): [1, 1, 1, 97]}.get(tuple(tokens), [1, 34, 33, 32]))

    assert search(model, 1, 2)[0] == [[1, 1]]
    assert search(model, 2, 2)[0] == [[2, 3], [1, 1]]


def test_the_search_ends_once_no_open_beam_can_win():
    answer, steps = search(lambda _: scores_of([90, 7, 2, 1]), 2, 1000, length_penalty=0)
    assert (answer, steps) == ([[EOS], [1, EOS]], 2)


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 12), st.sampled_from([-2, 0, 0.5, 1, 3]))
def test_ending_early_and_dropping_beams_never_change_the_answer(seed, width, max_tokens, length_penalty):
    def model(tokens):
        chance = random.Random(f"{seed} {tokens}")
        return scores_of([chance.random() ** 4 + 1e-9 for _ in range(10)])

    expected = search_without_shortcuts(model, width, max_tokens, length_penalty)
    assert search(model, width, max_tokens, length_penalty)[0] == expected
