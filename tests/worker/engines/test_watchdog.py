import asyncio
import time
from types import SimpleNamespace

import pytest

from tokenbus_worker.engines.vllm.steps import busy_ranks, step_listener
from tokenbus_worker.engines.watchdog import Watchdog


def test_an_engine_stalls_only_after_the_whole_time_with_jobs_and_no_step():
    watchdog = Watchdog(1)
    assert not any(watchdog.poll(holds_jobs=False) for _ in range(100))
    for _ in range(5):
        watchdog.stepped()
        assert not any(watchdog.poll(holds_jobs=True) for _ in range(11))
    assert watchdog.poll(holds_jobs=True)


def test_jobs_that_are_cancelled_between_polls_do_not_hide_a_stall():
    watchdog = Watchdog(1)
    for _ in range(12):
        assert not watchdog.poll(holds_jobs=False)
        watchdog.gave_work()
        has_stalled = watchdog.poll(holds_jobs=False)
    assert has_stalled


def test_zero_seconds_turns_it_off():
    watchdog = Watchdog(0)
    assert not any(watchdog.poll(holds_jobs=True) for _ in range(100))


async def test_time_in_which_the_worker_was_frozen_does_not_count():
    failures = iter([None, None, "ended otherwise"])
    asyncio.get_running_loop().call_later(0.01, time.sleep, 0.5)
    assert await Watchdog(0.2).watch(lambda: True, lambda: next(failures)) == "ended otherwise"


def test_a_rank_stalls_only_while_it_holds_jobs_and_takes_no_step():
    watchdog = Watchdog(1)
    assert {watchdog.poll_ranks([0, 1]) for _ in range(11)} == {None}
    watchdog.rank_stepped(0)
    assert {watchdog.poll_ranks([]) for _ in range(100)} == {None}
    assert watchdog.poll_ranks([0, 1]) == 1


@pytest.mark.vllm
async def test_one_hung_data_parallel_rank_is_seen_while_the_others_step():
    from vllm.v1.metrics.loggers import PerEngineStatLoggerAdapter

    watchdog = Watchdog(0.2)
    listeners = PerEngineStatLoggerAdapter(
        None, [0, 1, 2], step_listener(watchdog.stepped, watchdog.rank_stepped)
    )
    llm = SimpleNamespace(
        engine_core=SimpleNamespace(reqs_in_flight={"aborted": b"\0\0", "a": b"\1\0", "b": b"\2\0"}),
        output_processor=SimpleNamespace(request_states={"a": ..., "b": ...}),
    )
    watching = watchdog.watch(
        lambda: True, lambda: listeners.record(None, None, engine_idx=1), lambda: busy_ranks(llm)
    )
    assert "rank 2 made no progress" in await asyncio.wait_for(watching, 30)
