"""Work that is charged as it goes."""

import asyncio
import threading
import time

import pytest

from tokenbus_frontend.request import courtesy, meter
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.memory import Claim, Memory
from tokenbus_frontend.request.meter import Scratch, run_metered, spend

MB = 2**20


@pytest.fixture
def unhurried(monkeypatch):
    """On a busy machine, any work may take long enough to be moved."""
    monkeypatch.setattr(meter, "_SECONDS_ON_THE_LOOP", 600)


def spending(kept, passing=0):
    def work():
        with Scratch():
            spend(passing)
        spend(kept)
        return threading.current_thread() is threading.main_thread()

    return work


def endless():
    while True:
        spend()


@pytest.mark.usefixtures("unhurried")
@pytest.mark.parametrize(("passing", "is_on_the_loop"), [(0, True), (50 * MB, False)])
async def test_only_what_is_kept_stays_claimed_and_large_work_moves_to_a_thread(passing, is_on_the_loop):
    claim = Claim(Memory(100 * MB, 60))
    assert await run_metered(claim, False, spending(MB, passing)) == is_on_the_loop
    assert claim.size == MB


@pytest.mark.usefixtures("unhurried")
@pytest.mark.parametrize(
    ("texts", "is_on_the_loop"),
    [(["x" * 30_000], True), (["x" * 8000] * 20, False), (["海" * 30_000], False)],
    ids=["short", "many", "wide characters"],
)
async def test_work_moves_to_a_thread_by_how_much_it_tokenizes(texts, is_on_the_loop):
    def work():
        for text in texts:
            meter.run_tokenizer(len, text)
        return threading.current_thread() is threading.main_thread()

    assert await run_metered(Claim(Memory(100 * MB, 60)), False, work) == is_on_the_loop


async def test_long_work_in_a_thread_waits_for_the_loop_to_end_its_turn(monkeypatch):
    monkeypatch.setattr(courtesy, "_LONGEST_TURN_SECONDS", 600)
    loop, is_in_turn, is_done = asyncio.get_running_loop(), threading.Event(), threading.Event()
    ended_in_the_turn = []

    def long_turn():
        is_in_turn.set()
        ended_in_the_turn.append(is_done.wait(0.5))

    def work():
        loop.call_soon_threadsafe(long_turn)
        is_in_turn.wait()
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            spend()
        is_done.set()

    await run_metered(Claim(Memory(MB, 60)), True, work)
    assert ended_in_the_turn == [False]


async def test_work_that_lacks_memory_waits_for_it_without_a_thread():
    memory = Memory(100 * MB, 60)
    (other := Claim(memory, "other")).grow_now(70 * MB)
    work = asyncio.create_task(run_metered(Claim(memory), True, spending(30 * MB)))
    while not memory.waiting:
        await asyncio.sleep(0.01)
    other.release()
    await work
    assert memory.used == 30 * MB


@pytest.mark.parametrize("work", [spending(90 * MB), endless], ids=["memory", "CPU"])
async def test_work_that_could_never_end_is_refused_and_leaves_nothing_claimed(work, monkeypatch):
    monkeypatch.setattr(meter, "MAX_CPU_SECONDS", 0.05)
    memory = Memory(100 * MB, 60)
    with pytest.raises(ApiError) as caught:
        await run_metered(Claim(memory), False, work)
    assert (caught.value.status, memory.used) == (413, 0)
