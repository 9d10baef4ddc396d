"""Encodes a long text in pieces, since a tokenizer needs over a hundred times a text's size to work in."""

import re
from collections.abc import Callable
from itertools import islice

from tokenbus_frontend.prompt.shared_ids import shared
from tokenbus_frontend.request.meter import Scratch, spend

Encode = Callable[[str], list[int]]

PIECE_CHARACTERS = 64 * 1024
# Longer than any added token, and than any word that a tokenizer treats as a whole.
_OVERLAP = 256
# Where a run of letters and digits, or of signs, ends. Inside a run, a token can depend on its far end.
_RUN_END = re.compile(r"\w(?=\W)|[^\w\s](?=[\w\s])")
_TRIES_FOR_A_PIECE = 16
# The most tokens that a cut at any other place adds, even one through a signature.
_TOKENS_OF_A_CUT = 48


def encode_in_pieces(encode: Encode, text: str) -> list[int]:
    """The ids of the whole text.

    A piece is encoded with the end of the one before, whose ids are then dropped. So what a tokenizer does at
    a text's start happens only once, and the overlap shows whether both pieces agree about the cut.
    """
    token_ids: list[int] = []
    start, lead = 0, list[int]()
    with Scratch():
        while start < len(text):
            end, next_lead = _next_cut(encode, text, start)
            piece = encode(text[max(start - _OVERLAP, 0) : end])
            if piece[: len(lead)] != lead or (lead and token_ids[-1:] != lead[-1:]):
                return encode(text)
            spend(8 * len(piece))
            token_ids += shared(piece[len(lead) :])
            start, lead = end, next_lead
    return token_ids


def _next_cut(encode: Encode, text: str, start: int) -> tuple[int, list[int]]:
    """A place before which the tokens are the same whether or not the text goes on, and the last of those."""
    for near in range(start + PIECE_CHARACTERS, len(text) - _OVERLAP, PIECE_CHARACTERS):
        for match in islice(_RUN_END.finditer(text, near, near + PIECE_CHARACTERS), _TRIES_FOR_A_PIECE):
            cut = match.end()
            # The overlap must not begin inside the run that ends here.
            if not _RUN_END.search(text, cut - _OVERLAP, cut):
                continue
            lead = encode(text[cut - _OVERLAP : cut])
            if lead and encode(text[cut - _OVERLAP : cut + _OVERLAP])[: len(lead)] == lead:
                return cut, lead
    return len(text), []


def part_with(tokens: int, text: str, encode: Encode, *, from_end: bool = False) -> tuple[str, int]:
    """A start or an end that surely has that many tokens, or else all, and the fewest that it can have."""
    fewest = 0
    for length in range(PIECE_CHARACTERS, len(text), PIECE_CHARACTERS):
        start = len(text) - length if from_end else length - PIECE_CHARACTERS
        fewest += max(len(encode(text[start : start + PIECE_CHARACTERS])) - _TOKENS_OF_A_CUT, 0)
        if fewest >= tokens:
            return text[-length:] if from_end else text[:length], fewest
    return text, fewest
