"""The routing benchmark's scenes, smaller, on real processes."""

import pytest

from bench.routing.report import LEAST_SHARE_OF_POOLED, MOST_IMBALANCE
from bench.routing.scenes import Plan, Scenes
from tests.support.cluster import Cluster


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    # Loads are up to a heartbeat old, so they even out only over several heartbeats' worth of requests.
    plan = Plan(
        chats=32, at_once=8, turns=4, shared_prefix_requests=768, cache_tokens=6000, step_ms=10, prefill_us=0
    )
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield Scenes(cluster, plan, ["cache-aware"])


async def test_chats_through_two_frontends_hit_four_caches_as_they_would_one(scenes):
    pooled, spread = await scenes.chats(model="pooled"), await scenes.chats()
    assert spread.tally.hit_rate >= LEAST_SHARE_OF_POOLED * pooled.tally.hit_rate > 0.6


async def test_one_shared_prefix_overloads_no_worker(scenes):
    outcome = await scenes.shared_prefix()
    assert outcome.imbalance <= MOST_IMBALANCE
    assert outcome.tally.hit_rate > 0.9


@pytest.mark.parametrize(
    "scene", [Scenes.second_turns_through_a_late_frontend, Scenes.second_turns_after_lost_updates]
)
async def test_a_frontend_that_saw_no_update_catches_up(scenes, scene):
    pooled, outcome = await scenes.second_turns("pooled"), await scene(scenes)
    assert outcome.tally.hit_rate >= LEAST_SHARE_OF_POOLED * pooled.tally.hit_rate > 0.8


async def test_another_salt_finds_nothing_cached(scenes):
    assert (await scenes.second_turns_with_another_salt()).tally.cached_tokens == 0
