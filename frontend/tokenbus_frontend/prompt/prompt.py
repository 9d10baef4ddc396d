"""A prompt, ready for the bus."""

import msgspec

from tokenbus_protocol.job import Segment


class Prompt(msgspec.Struct):
    token_ids: list[int]
    # What was encoded: the rendered conversation or the raw text. None if the client sent token ids.
    text: str | None
    # Whether a chat template made it. Only then is the output split into regions.
    is_chat: bool
    # Only with images: the ids, with each image before its placeholder. `token_ids` then counts just the
    # placeholders, unless a worker was asked to expand them.
    segments: list[Segment] | None = None
    # The names of those that its history needed.
    repairs: frozenset[str] = frozenset()
    # For a pair of texts, if the model tells them apart by token type: where the second type begins.
    second_text_at: int | None = None
    # How many of its ids came from a cache, and so take only a pointer each.
    reused_ids: int = 0
