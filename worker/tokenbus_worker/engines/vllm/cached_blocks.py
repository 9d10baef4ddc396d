"""Follows vLLM's cached blocks through its KV events, and works out the marks that they make up."""

from array import array
from bisect import bisect_right
from typing import Any

import msgspec

from tokenbus_protocol.marks import MARK_ENDS, next_mark, root_mark
from tokenbus_worker.holdings import Holdings


class KvEvent(msgspec.Struct):
    """The fields that matter here, of every kind of event. A kind that is new to us is skipped."""

    type: str
    block_hashes: list[int | bytes] = []
    parent_block_hash: int | bytes | None = None
    token_ids: list[int] = []
    block_size: int = 0
    lora_name: str | None = None
    extra_keys: list[list[Any] | None] | None = None
    medium: str | None = None
    group_idx: int | None = None


class KvBatch(msgspec.Struct, array_like=True):
    time: float
    events: list[KvEvent]


class _Block(msgspec.Struct, gc=False):
    parent: "_Block | None"
    tokens: "array[int]"
    # Where it ends in its prompt, the last mark up to there, and the marks that end in it.
    end: int
    last_mark: bytes
    marks: tuple[bytes, ...] = ()
    # Requests that run side by side each store their own.
    copies: int = 1


class CachedBlocks:
    """One data-parallel rank's."""

    def __init__(self, holdings: Holdings) -> None:
        self._holdings = holdings
        # By storage tier and group of layers, which each evict on their own, then by vLLM's hash.
        self._caches: dict[tuple[str | None, int | None], dict[int | bytes, _Block]] = {}

    def apply(self, event: KvEvent) -> None:
        blocks = self._caches.setdefault((event.medium, event.group_idx), {})
        if event.type == "BlockStored":
            self._store(event, blocks)
        elif event.type == "BlockRemoved":
            for name in event.block_hashes:
                if block := blocks.get(name):
                    block.copies -= 1
                    if not block.copies:
                        self._holdings.remove(blocks.pop(name).marks)
        elif event.type == "AllBlocksCleared":
            self.clear()

    def clear(self) -> None:
        for blocks in self._caches.values():
            self._holdings.remove(mark for block in blocks.values() for mark in block.marks)
        self._caches.clear()

    def _store(self, event: KvEvent, blocks: dict[int | bytes, _Block]) -> None:
        size = event.block_size
        # Sliding-window layers skip blocks, and do not say which.
        if not size or len(event.token_ids) != size * len(event.block_hashes):
            return
        parent = None
        if event.parent_block_hash is not None and (parent := blocks.get(event.parent_block_hash)) is None:
            return
        for index, name in enumerate(event.block_hashes):
            keys = (event.extra_keys[index] if event.extra_keys else None) or []
            # An adapter's name comes first. Its jobs' salt tells it apart.
            keys = keys[1:] if event.lora_name else keys
            if event.lora_name and parent is None and not keys:
                return
            # Only a salt is a string. Other keys stand for media, where marks end.
            if not all(isinstance(key, str) for key in keys):
                return
            if block := blocks.get(name):
                block.copies += 1
            else:
                parent = parent or _Block(None, array("I"), 0, root_mark(keys[0] if keys else None))
                block = blocks[name] = _extend(parent, event.token_ids[index * size : (index + 1) * size])
                self._holdings.store(block.marks)
            parent = block


def _extend(parent: _Block, tokens: list[int]) -> _Block:
    block = _Block(parent, array("I", tokens), parent.end + len(tokens), parent.last_mark)
    for depth in range(bisect_right(MARK_ENDS, parent.end), bisect_right(MARK_ENDS, block.end)):
        start = MARK_ENDS[depth - 1] if depth else 0
        block.last_mark = next_mark(block.last_mark, depth, _tokens(block, start, MARK_ENDS[depth]))
        block.marks += (block.last_mark,)
    if block.marks:
        # No later mark reaches back past this block. Long chains would also be freed by deep recursion.
        block.parent = None
    return block


def _tokens(last: _Block, start: int, end: int) -> list[int]:
    parts = []
    block: _Block | None = last
    while block is not None and block.end > start:
        first = block.end - len(block.tokens)
        parts.append(block.tokens[max(start - first, 0) : end - first])
        block = block.parent
    return [token for part in reversed(parts) for token in part]
