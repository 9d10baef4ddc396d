"""How a frontend shares its attention among queued items."""

import asyncio
import time
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from tokenbus_frontend.pipeline import work
from tokenbus_frontend.request.errors import unavailable
from tokenbus_frontend.store.queue import Delivery, Item


async def signals_for(owners, handler, age=0):
    """What each item's delivery was told first."""
    deliveries = [
        MagicMock(Delivery, item=Item("response", owner, f"resp_{number}", time.time() - age, 1), age=age)
        for number, owner in enumerate(owners)
    ]
    waiting, emptied = list(deliveries), asyncio.Event()

    async def take():
        await asyncio.sleep(0)
        if not waiting:
            emptied.set()
            await asyncio.Future()
        return waiting.pop(0)

    services = MagicMock(journals=SimpleNamespace(queue=SimpleNamespace(take=take)))
    runner = work.WorkRunner(services, {"response": handler})
    running = asyncio.create_task(runner.run())
    await emptied.wait()
    signals = [next((call for call in each.method_calls if call[0] != "hold"), None) for each in deliveries]
    running.cancel()
    await runner.hand_over()
    return signals


async def test_one_keys_retries_are_spread_out_and_delay_no_other_keys():
    async def overloaded(_):
        raise unavailable("Full", "overloaded")

    *_, last, other = await signals_for(["a"] * 500 + ["b"], overloaded)
    assert last.args[0] > 10
    assert other.args[0] == 1


async def test_keys_that_hold_much_leave_places_for_another(monkeypatch):
    monkeypatch.setattr(work, "_MOST_RUNNING", 16)
    signals = await signals_for(["a"] * 20 + ["b"] * 20 + ["c"], lambda _: asyncio.Future())
    assert (signals[:20].count(None), signals[20:40].count(None), signals[40]) == (8, 4, None)


@pytest.mark.parametrize(("age", "signal"), [(0, "put_back"), (3 * work.WINDOW_SECONDS, "finish")])
async def test_an_item_that_always_fails_is_given_up_at_last(age, signal):
    async def broken(_):
        raise ValueError

    [(name, *_)] = await signals_for(["a"], broken, age)
    assert name == signal
