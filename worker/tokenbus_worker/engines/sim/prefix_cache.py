"""A prefix cache that holds only the names of its blocks."""

from array import array
from collections import OrderedDict
from collections.abc import Iterable
from hashlib import blake2b

from tokenbus_protocol.marks import MARK_ENDS
from tokenbus_worker.holdings import Holdings

BLOCK_TOKENS = 16


def block_hashes(tokens: list[int], salt: str | None) -> list[bytes]:
    """One for each full block. It covers the salt and every token up to the block's end."""
    packed = array("I", tokens)
    previous = blake2b((salt or "").encode(), digest_size=8).digest()
    hashes = []
    for end in range(BLOCK_TOKENS, len(tokens) + 1, BLOCK_TOKENS):
        previous = blake2b(previous + packed[end - BLOCK_TOKENS : end].tobytes(), digest_size=8).digest()
        hashes.append(previous)
    return hashes


class PrefixCache:
    def __init__(self, capacity_tokens: int, holdings: Holdings | None = None) -> None:
        self._holdings = holdings or Holdings()
        # By the block that each ends with.
        self._marks: dict[bytes, bytes] = {}
        self._capacity = capacity_tokens // BLOCK_TOKENS
        self._blocks: OrderedDict[bytes, None] = OrderedDict()

    def cached_tokens(self, hashes: list[bytes]) -> int:
        missing = (index for index, block in enumerate(hashes) if block not in self._blocks)
        return next(missing, len(hashes)) * BLOCK_TOKENS

    def store(self, hashes: list[bytes], marks: Iterable[bytes] = ()) -> None:
        for end, mark in zip(MARK_ENDS, marks, strict=False):
            if (block := hashes[end // BLOCK_TOKENS - 1]) not in self._marks:
                self._marks[block] = mark
                self._holdings.store([mark])
        # Last block first, so that a prompt is evicted from its end and what remains is still a prefix.
        for block in reversed(hashes):
            self._blocks[block] = None
            self._blocks.move_to_end(block)
        self.shrink_to(self._capacity)

    def shrink_to(self, blocks: int) -> None:
        while len(self._blocks) > blocks:
            block, _ = self._blocks.popitem(last=False)
            if block in self._marks:
                self._holdings.remove([self._marks.pop(block)])
