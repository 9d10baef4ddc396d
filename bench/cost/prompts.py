"""Chat requests of an exact length in tokens, no two of which begin alike."""

import itertools
import random
import re
from dataclasses import dataclass
from typing import Any

import orjson

from bench.cost.stacks import MODEL

# SmolLM2's template: the markers around a message's text, and those that open the answer.
_TOKENS_AROUND = {"system": 5, "user": 5, "assistant": 6}
_ANSWER_OPENING_TOKENS = 4
_SYSTEM = "You are a helpful assistant."
_ENDINGS = ("", "", "", "", "", "", "", ",", ".", "ing", "ed", "ly")
_WORDS = 100_000

Message = dict[str, Any]


@dataclass(frozen=True)
class Ask:
    """A request's body, and the usage that its reply must report."""

    body: bytes
    prompt_tokens: int
    completion_tokens: int
    # The share by which the reported prompt may be longer or shorter.
    tolerance: float = 0.0


class Prompts:
    """Words are drawn by Zipf's law, and some take several tokens, so that word caches help as on prose."""

    def __init__(self, tokenizer: Any, seed: int = 1) -> None:
        self._tokenizer = tokenizer
        self._chance = random.Random(seed)
        vocabulary = sorted(tokenizer.get_vocab().items(), key=lambda entry: entry[1])
        stems = [" " + piece[1:] for piece, _ in vocabulary if re.fullmatch("Ġ[A-Za-z]{2,}", piece)]
        weights = [1 / rank for rank in range(1, len(stems) + 1)]
        drawn = self._chance.choices(stems, weights, k=_WORDS)
        self._words = [stem + self._chance.choice(_ENDINGS) for stem in drawn]
        self._lengths = {word: self.count(word) for word in set(self._words)}

    def text(self, tokens: int) -> str:
        words = self._chance.choices(self._words, k=tokens)
        ends = list(itertools.accumulate(map(self._lengths.__getitem__, words), initial=0))
        count = sum(end <= tokens for end in ends) - 1
        return "".join(words[:count]) + " the" * (tokens - ends[count])

    def count(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def ask(self, prompt_tokens: int, completion_tokens: int, **fields: object) -> Ask:
        return _ask(self._opening(prompt_tokens), prompt_tokens, completion_tokens, fields)

    def reasoning(self, completion_tokens: int) -> Ask:
        """The simulator is scripted to reason for half of its tokens."""
        half = completion_tokens // 2
        script = f"[[[<think>{self.text(half)}</think>{self.text(half)}]]]"
        messages = self._opening(64)
        before = self.count(messages[-1]["content"])
        messages[-1]["content"] += script
        return _ask(messages, 64 + self.count(messages[-1]["content"]) - before, completion_tokens, {})

    def conversation(self, first_tokens: int, growth: int, turns: int) -> list[Ask]:
        """Each request repeats the one before it, and adds an answer and a question."""
        messages, asks = self._opening(first_tokens), []
        for turn in range(turns):
            asks.append(_ask(messages, first_tokens + turn * growth, 1, {}))
            messages += [self._message("assistant", growth // 2), self._message("user", growth - growth // 2)]
        return asks

    def _opening(self, tokens: int) -> list[Message]:
        used = _TOKENS_AROUND["system"] + self.count(_SYSTEM) + _ANSWER_OPENING_TOKENS
        return [{"role": "system", "content": _SYSTEM}, self._message("user", tokens - used)]

    def _message(self, role: str, tokens: int) -> Message:
        return {"role": role, "content": "So" + self.text(tokens - _TOKENS_AROUND[role] - 1)}


def chat(messages: list[Message], completion_tokens: int, **fields: object) -> bytes:
    body = {"model": MODEL, "messages": messages, "max_tokens": completion_tokens, "ignore_eos": True}
    return orjson.dumps(body | {"stream": True, "stream_options": {"include_usage": True}} | fields)


def _ask(messages: list[Message], prompt_tokens: int, completion_tokens: int, fields: dict[str, Any]) -> Ask:
    return Ask(chat(messages, completion_tokens, **fields), prompt_tokens, completion_tokens)
