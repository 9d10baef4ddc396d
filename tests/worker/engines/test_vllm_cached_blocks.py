import msgspec
import pytest

from tokenbus_protocol.marks import marks_of
from tokenbus_worker.engines.vllm.cached_blocks import CachedBlocks, KvEvent
from tokenbus_worker.holdings import Holdings

TOKENS = list(range(3000))
MARKS = list(marks_of(TOKENS, None))


def stored(first, last, size=16, **fields):
    names, tokens = list(range(first, last)), TOKENS[first * size : last * size]
    return KvEvent("BlockStored", names, first - 1 if first else None, tokens, size, **fields)


def removed(*names, **fields):
    return KvEvent("BlockRemoved", list(names), **fields)


def held_after(*events):
    holdings = Holdings()
    blocks = CachedBlocks(holdings)
    for event in events:
        blocks.apply(event)
    marks, gone = holdings.take_changes()
    assert (len(holdings.marks), gone) == (len(marks), [])
    return sorted(marks)


@pytest.mark.parametrize("size", [1, 16, 48, 128, 528])
def test_a_worker_finds_the_marks_that_a_frontend_does_whatever_the_block_size(size):
    count = len(TOKENS) // size
    expected = list(marks_of(TOKENS[: count * size], None))
    assert held_after(stored(0, count, size)) == expected
    assert held_after(*(stored(each, each + 1, size) for each in range(count))) == expected


def test_the_salt_on_the_first_block_reaches_every_mark():
    events = stored(0, 2, extra_keys=[["tenant"], None]), stored(2, 8, extra_keys=[None] * 6)
    assert held_after(*events) == list(marks_of(TOKENS[:128], "tenant"))


def test_marks_end_at_an_image():
    keys = [None, None, None, [["hash of a cat", 3]], None, None]
    assert held_after(stored(0, 6, extra_keys=keys), stored(6, 12)) == MARKS[:1]


def test_a_mark_lasts_until_its_last_copy_is_evicted():
    copies = [stored(0, 4), stored(0, 4), stored(0, 4, medium="CPU")]
    assert held_after(*copies, removed(3), removed(3)) == MARKS[:2]
    assert held_after(*copies, removed(3), removed(3, medium="CPU")) == MARKS[:2]
    assert held_after(*copies, removed(3), removed(3), removed(3, medium="CPU")) == MARKS[:1]


def test_clearing_the_cache_removes_every_mark():
    assert held_after(stored(0, 8), KvEvent("AllBlocksCleared")) == []


def test_what_cannot_be_placed_in_a_prompt_is_skipped():
    with_holes = msgspec.structs.replace(stored(0, 8), block_hashes=[4, 5, 6, 7])
    adapted = stored(0, 4, lora_name="adapter with no salt")
    assert held_after(stored(4, 8), with_holes, adapted, removed(99), KvEvent("Newer")) == []


def test_an_adapters_blocks_go_by_their_salt_alone():
    keys = [["adapter", "digest:"], *[["adapter"]] * 7]
    assert held_after(stored(0, 8, lora_name="adapter", extra_keys=keys)) == list(
        marks_of(TOKENS[:128], "digest:")
    )
