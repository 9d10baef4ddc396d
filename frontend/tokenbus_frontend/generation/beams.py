"""One prompt's beams: which go on, which have ended, and which are the answer. It ranks as vLLM does."""

import math
from collections.abc import Iterator, Set
from heapq import nlargest
from operator import itemgetter
from typing import NamedTuple

from tokenbus_frontend.tasks.beam_search import CANDIDATES_PER_WIDTH
from tokenbus_protocol.job import Scores


class Beam(NamedTuple):
    tokens: list[int]
    # Empty unless the request has `logprobs`.
    scores: list[Scores]
    logprob: float


# A beam's logprob with the token, the beam, the token, and the token's own logprob and alternatives.
_Candidate = tuple[float, Beam, int, float, Scores]


class Beams:
    def __init__(
        self,
        *,
        width: int,
        length_penalty: float,
        prompt_tokens: int,
        max_tokens: int,
        eos_ids: Set[int],
        ending_ids: Set[int],
        alternatives: int | None,
    ) -> None:
        # Empty once the search is over. `ended` is then the answer, best first.
        self.open = [Beam([], [], 0.0)]
        self.ended: list[Beam] = []
        self._width = width
        self._length_penalty = length_penalty
        self._prompt_tokens = prompt_tokens
        self._max_tokens = max_tokens
        self._eos_ids = eos_ids
        self._ending_ids = ending_ids
        self._alternatives = alternatives

    def step(self, positions: list[Scores]) -> None:
        """Takes the likeliest next tokens of each open beam."""
        going_on: list[_Candidate] = []
        ending: list[_Candidate] = []
        for candidate in self._candidates(positions):
            (ending if candidate[2] in self._ending_ids else going_on).append(candidate)
        self.open = self._best_of(going_on)
        ended = self.ended + self._best_of(ending)
        if self.open and len(self.open[0].tokens) >= self._max_tokens:
            ended, self.open = ended + self.open, []
        self.ended = nlargest(self._width, ended, key=self._rank)
        if self.open and len(self.ended) == self._width and self._hope() <= self._rank(self.ended[-1]):
            self.open = []

    def _candidates(self, positions: list[Scores]) -> Iterator[_Candidate]:
        count = CANDIDATES_PER_WIDTH * self._width
        for beam, scores in zip(self.open, positions, strict=True):
            for token, logprob in zip(scores.top_ids[:count], scores.top_logprobs, strict=False):
                yield beam.logprob + logprob, beam, token, logprob, scores

    def _best_of(self, candidates: list[_Candidate]) -> list[Beam]:
        beams, shown = [], self._alternatives
        for total, beam, token, logprob, scores in nlargest(self._width, candidates, key=itemgetter(0)):
            own = Scores(logprob, scores.top_ids[:shown], scores.top_logprobs[:shown])
            beams.append(Beam([*beam.tokens, token], [] if shown is None else [*beam.scores, own], total))
        return beams

    def _rank(self, beam: Beam) -> float:
        last = beam.tokens[-1]
        is_end = last in self._ending_ids or last in self._eos_ids
        return self._penalised(beam.logprob, len(beam.tokens) - is_end)

    def _hope(self) -> float:
        """No open beam can rank higher, since a logprob only falls as a beam grows."""
        best = self.open[0]
        return max(self._penalised(best.logprob, length) for length in (len(best.tokens), self._max_tokens))

    def _penalised(self, logprob: float, length: int) -> float:
        return logprob / math.pow(self._prompt_tokens + length, self._length_penalty)
