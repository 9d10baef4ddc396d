"""Decides what the simulator says: a function of the weights, the prompt and the position."""

import random
import re
import zlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tokenizers import Tokenizer

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job, Scores

# The look-ahead lets a script end in a bracket.
_SCRIPT = re.compile(r"\[\[\[(.*?)\]\]\](?!\])", re.DOTALL)
_WORDS = (
    "the of and to in is that for it with as was on be by at this from or have an they which one you had "
    "but not what all were when we there can more if out so up time about into than them only some could "
    "new other people water long day way find work part place year back good give very after name great"
)
_RING_WORDS = 8192


@dataclass(frozen=True, slots=True)
class Answer:
    """A script, then words from a ring, up to `length` tokens."""

    script: list[int]
    ring: list[int]
    offset: int
    length: int
    finish: Literal["stop", "length"]

    def tokens(self, start: int, end: int) -> list[int]:
        tokens = self.script[start:end]
        while (position := start + len(tokens)) < end:
            index = (self.offset + position) % len(self.ring)
            tokens += self.ring[index : index + end - position]
        return tokens


class Author:
    def __init__(self, tokenizer: Tokenizer, card: ModelCard, vary: bool) -> None:
        # The digest of reloaded weights.
        self.weights = ""
        self._tokenizer = tokenizer
        self._card = card
        self._vary = vary
        vocabulary = tokenizer.get_vocab()
        self._size = len(vocabulary)
        self._brackets = {token for piece, token in vocabulary.items() if "[" in piece or piece == "<0x5B>"}
        words = random.Random(0).choices(_WORDS.split(), k=_RING_WORDS)
        self._ring = [t for t in self._encode(" " + " ".join(words)) if t not in card.eos_token_ids]

    def answer(self, job: Job, prompt: list[int], resumed_count: int, resumed: Sequence[int] = ()) -> Answer:
        varies = self._vary and job.temperature > 0
        weights = zlib.crc32(f"{self.weights}{job.adapter}".encode())
        offset = random.getrandbits(32) if varies else zlib.crc32(array("I", prompt), weights)
        limit = min(job.max_tokens, self._card.max_model_len - len(prompt))
        script = self._script(prompt)
        if script is not None:
            filler = Answer([], self._ring, offset, limit, "length")
            script += filler.tokens(len(script), min(job.min_tokens, limit)) + self._card.eos_token_ids[:1]
        unstopped = Answer(script or [], self._ring, offset, limit, "length")
        stops = {*job.stop_token_ids, *(() if job.ignore_eos else self._card.eos_token_ids)}
        if job.allowed_token_ids or job.bad_words:
            return self._censored(unstopped, job, stops, resumed)
        first = max(job.min_tokens, resumed_count - 1)
        # The ring has no EOS, and one turn of it shows whether it has a stop token.
        last = len(unstopped.script) + (first + len(self._ring) if job.stop_token_ids else 0)
        for position, token in enumerate(unstopped.tokens(first, min(last, limit)), first):
            if token in stops:
                return Answer(unstopped.script, self._ring, offset, position + 1, "stop")
        return unstopped

    def scores(self, tokens: list[int], start: int, alternatives: int) -> list[Scores]:
        """Each token is the likeliest at its position, and the probabilities sum to less than 1."""
        ranks = range(min(alternatives, self._size))
        scores = []
        for position, token in enumerate(tokens, start):
            logprob = -0.5 - (token * 31 + position * 17) % 64 / 64
            top_ids = [(token + rank) % self._size if rank else token for rank in ranks]
            scores.append(Scores(logprob, top_ids, [logprob - rank for rank in ranks]))
        return scores

    def listed_scores(self, tokens: list[int], start: int, listed: list[int]) -> list[Scores]:
        """Each token and the `listed` ones, which are far less likely."""
        scores = self.scores(tokens, start, 1)
        for token, each in zip(tokens, scores, strict=True):
            others = [other for other in listed if other != token]
            each.top_ids += others
            each.top_logprobs += [each.logprob - 2 - place for place in range(len(others))]
        return scores

    def _censored(self, free: Answer, job: Job, stops: set[int], resumed: Sequence[int]) -> Answer:
        """The same answer, with another token wherever the job bars one."""
        allowed = set(job.allowed_token_ids)
        substitutes = job.allowed_token_ids or range(self._size)
        beginnings: dict[int, list[list[int]]] = {}
        for *beginning, last in job.bad_words:
            beginnings.setdefault(last, []).append(beginning)
        said = list(resumed)

        def may_say(token: int) -> bool:
            if (allowed and token not in allowed) or (token in stops and len(said) < job.min_tokens):
                return False
            return not any(not each or said[-len(each) :] == each for each in beginnings.get(token, ()))

        for wanted in free.tokens(len(said), free.length):
            if said and said[-1] in stops:
                break
            others = (substitutes[(wanted + step) % len(substitutes)] for step in range(len(substitutes)))
            said.append(wanted if may_say(wanted) else next(filter(may_say, others), wanted))
        return Answer(said, self._ring, 0, len(said), "stop" if said and said[-1] in stops else "length")

    def _script(self, prompt: list[int]) -> list[int] | None:
        # Decoding a long prompt would be most of a job's cost.
        if self._brackets.isdisjoint(prompt):
            return None
        scripts = _SCRIPT.findall(self._tokenizer.decode(prompt, skip_special_tokens=False))
        return self._encode(scripts[-1]) if scripts else None

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)
