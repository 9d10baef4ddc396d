import asyncio

import pytest

from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.memory import Claim, Memory


async def holding(memory, owner, size):
    claim = Claim(memory, owner)
    await claim.grow(size)
    return claim


async def waiting(memory, owner, size):
    task = asyncio.create_task(holding(memory, owner, size))
    await asyncio.sleep(0)
    assert not task.done()
    return task


async def status_of(attempt):
    with pytest.raises(ApiError, match="--request-memory-bytes") as refusal:
        await attempt
    return refusal.value.status


async def test_each_further_key_finds_room_whatever_the_others_take():
    memory = Memory(4**5, 60)
    for owner in "abcd":
        claim = Claim(memory, owner)
        while claim.try_to_grow(1):
            pass
    assert list(memory.by_owner.values()) == [768, 192, 48, 12]


async def test_a_request_waits_for_its_keys_share_while_another_key_passes_it():
    memory = Memory(1000, 60)
    first = await holding(memory, "a", 700)
    second = await waiting(memory, "a", 700)
    await holding(memory, "b", 10)
    first.shrink(700)
    assert ((await second).size, memory.used) == (700, 710)


async def test_a_refusal_says_whose_fault_it_is():
    memory = Memory(1000, 0)
    assert await status_of(holding(memory, "a", 751)) == 413
    await holding(memory, "a", 700)
    assert await status_of(holding(memory, "a", 100)) == 429
    assert await status_of(holding(memory, "b", 300)) == 503
    assert (memory.used, memory.refusals, memory.waiting) == (700, 3, {})


@pytest.mark.parametrize("owners", ["aa", "ab", ("", "")])
async def test_requests_that_each_wait_for_the_others_memory_do_not_wait_for_ever(owners):
    memory = Memory(1000, 3600)
    first, second = [await holding(memory, owner, 300) for owner in owners]
    growing = asyncio.create_task(first.grow(400))
    await asyncio.sleep(0)
    assert await status_of(second.grow(400)) in (429, 503)
    second.shrink(300)
    await growing
    assert memory.used == 700


async def test_a_waiter_that_leaves_takes_nothing():
    memory = Memory(1000, 60)
    first = await holding(memory, "a", 700)
    second = await waiting(memory, "a", 700)
    second.cancel()
    first.shrink(700)
    await asyncio.gather(second, return_exceptions=True)
    assert (memory.used, memory.waiting) == (0, {})


async def test_an_answer_may_grow_where_a_new_request_may_not():
    claim = await holding(Memory(1000, 60), "a", 750)
    assert not claim.try_to_grow(100)
    claim.grow_now(100)
    with pytest.raises(ApiError):
        claim.grow_now(100)
