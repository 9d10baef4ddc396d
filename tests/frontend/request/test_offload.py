"""How keys take turns for the event loop and its threads."""

import asyncio
import time
from functools import partial
from types import SimpleNamespace

from tokenbus_frontend.request import offload
from tokenbus_frontend.request.memory import Claim, Memory, current_claim
from tokenbus_frontend.request.offload import keep_in_step, run_unbroken, share_the_loop


async def as_key(owner, step):
    current_claim.set(Claim(Memory(2**20, 0), owner))
    return await step()


async def test_a_key_rests_between_its_unbroken_works_also_after_one_that_failed(monkeypatch):
    happened, cpu_seconds = [], iter([0, 0.01, 1, 9])

    def rest(seconds):
        # Time for the other work to begin, if it may.
        time.sleep(0.05)
        happened.append(seconds)

    def work():
        happened.append("work")
        raise ValueError

    monkeypatch.setattr(offload, "time", SimpleNamespace(thread_time=cpu_seconds.__next__, sleep=rest))
    works = [as_key("noisy", partial(run_unbroken, work)) for _ in range(2)]
    await asyncio.gather(*works, return_exceptions=True)
    assert happened == ["work", 0.01, "work", 0.05]


async def test_a_lone_request_does_not_wait_to_keep_in_step_with_another_keys_crowd():
    owners, passed = ["noisy", "noisy", "light"], []

    async def pass_a_stage(owner):
        await keep_in_step(owner)
        passed.append(owner)

    await asyncio.gather(*[as_key(owner, partial(share_the_loop, 100)) for owner in owners])
    await asyncio.gather(*map(pass_a_stage, owners))
    assert passed == ["light", "noisy", "noisy"]
