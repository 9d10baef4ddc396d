"""The one event stream. Streams encode it as it comes, and an unstreamed answer is its fold.

A choice's events are `Echo` if asked for, any number of deltas, then `Finish`. Choices interleave.
Every generated token id is in exactly one event, in order: the first that it gives text to, or else the
next one. The events do not depend on how the tokens were grouped on the bus.
"""

from typing import Literal

import msgspec

FinishReason = Literal["stop", "length", "tool_calls"]


class Alternative(msgspec.Struct, gc=False):
    id: int
    # The token's own bytes, which may be part of a character.
    raw: bytes
    logprob: float


class TokenLogprob(msgspec.Struct, gc=False):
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


class Event(msgspec.Struct, gc=False):
    choice: int
    text: str
    token_ids: list[int]
    # None exactly if the request asked for no logprobs.
    logprobs: list[TokenLogprob] | None


class Echo(Event, gc=False):
    """The prompt, repeated. It has no `token_ids`, and no text if only `prompt_logprobs` was asked for."""

    prompt_logprobs: list[TokenLogprob] | None = None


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
