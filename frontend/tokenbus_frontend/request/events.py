"""The one event stream. Streams encode it as it comes, and an unstreamed answer is its fold.

A choice's events are `Echo` if asked for, any number of deltas, then `Finish`. Choices interleave.
Every generated token id is in exactly one event, in order: the first that it gives text to, or else the
next one. The events do not depend on how the tokens were grouped on the bus.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Literal

import msgspec

FinishReason = Literal["stop", "length", "tool_calls"]


class Alternative(msgspec.Struct, array_like=True, gc=False):
    id: int
    # The token's own bytes, which may be part of a character.
    raw: bytes
    logprob: float


class TokenLogprob(msgspec.Struct, array_like=True, gc=False):
    id: int
    # With `logprobs_cover="answer"`, only the bytes that are in the answer.
    raw: bytes
    # None for the first token of an echoed prompt, which nothing predicts.
    logprob: float | None
    top: list[Alternative]
    # In characters of the choice's text, an echoed prompt included.
    offset: int
    # Its place among all tokens, 1 for the likeliest. An engine may tell it for a prompt's.
    rank: int | None = None


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(list[TokenLogprob]).decode
_ENTRIES_PER_BATCH = 32
_BATCH_OVERHEAD = 56


def unpacked_bytes(alternatives: int) -> int:
    """Of one position's scores, as Python objects."""
    return 256 + 80 * alternatives


class PackedLogprobs:
    """Many entries, in a sixth of the memory. They are unpacked a few at a time, as they are read."""

    __slots__ = ("_batches", "_length", "size")

    def __init__(self, entries: Iterable[TokenLogprob] = ()) -> None:
        self._batches: list[bytes] = []
        self._length = 0
        # In bytes.
        self.size = 0
        self.extend(entries)

    def extend(self, entries: Iterable[TokenLogprob]) -> None:
        if isinstance(entries, PackedLogprobs):
            self._batches += entries._batches
            self._length += entries._length
            self.size += entries.size
            return
        rest = iter(entries)
        while batch := list(islice(rest, _ENTRIES_PER_BATCH)):
            self._batches.append(packed := _pack(batch))
            self._length += len(batch)
            self.size += len(packed) + _BATCH_OVERHEAD

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[TokenLogprob]:
        return chain.from_iterable(map(_unpack, self._batches))

    def __contains__(self, entry: object) -> bool:
        return any(entry == each for each in self)


Logprobs = list[TokenLogprob] | PackedLogprobs


class Event(msgspec.Struct, gc=False):
    choice: int
    text: str
    token_ids: list[int]
    # None exactly if the request asked for no logprobs.
    logprobs: Logprobs | None


class Echo(Event, gc=False):
    """The prompt, repeated. It has no `token_ids`, and no text if only `prompt_logprobs` was asked for."""

    prompt_logprobs: Logprobs | None = None


class Text(Event, gc=False):
    """A piece of the answer, never empty."""


class Reasoning(Event, gc=False):
    """A piece of reasoning, never empty, without its markers."""


class CallStart(Event, gc=False):
    """A tool call begins. It has no text. Its arguments follow, with nothing else between."""

    # Counts the choice's calls from 0.
    index: int
    name: str


class CallArguments(Event, gc=False):
    """A piece of a call's arguments, never empty. The pieces join to a JSON object, unless cut by length."""

    index: int


class CallEnd(Event, gc=False):
    """The call is whole and well formed. It has no text. A call that the token limit cuts has no end."""

    index: int


class CallBroken(Event, gc=False):
    """A call that had begun turned out malformed. It has no text: the call's own follows as `Text`.

    The fold leaves the call out. A stream cannot take it back, so the next call has a new index.
    """

    index: int


class Embedding(Event, gc=False):
    """An input's vector, packed as on the bus. It has no text."""

    vector: bytes


class Classification(Event, gc=False):
    """Each class's score, packed as on the bus. Its text is the best class's label, or a pair's score."""

    scores: bytes


class Finish(Event, gc=False):
    """The end of a choice. It has no text, only the tokens that gave none, such as EOS."""

    # "tool_calls" if it stopped by itself after a whole call.
    reason: FinishReason
    # The stop string or the id from `stop_token_ids` that ended it; None for EOS or length.
    stop: str | int | None = None


class Usage(msgspec.Struct):
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens
