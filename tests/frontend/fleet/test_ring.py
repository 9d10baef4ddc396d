"""Routing by conversation, on the made-up bus."""

import random
from collections import Counter

import pytest

from tests.support.world import World, is_over, is_whole
from tokenbus_frontend.fleet.order import Order
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_protocol.job import Job

CONVERSATIONS = [random.Random(number).getrandbits(64) for number in range(400)]


def fleet(workers, capacity=64):
    world = World()
    for _ in range(2):
        world.add_frontend().placement.goes_by_conversation = True
    for _ in range(workers):
        world.add_worker(capacity=capacity)
    world.run(0.5)
    return world


def begin(frontend, conversation, n=1, is_flex=False):
    prompt = [[1, 2, 3]]
    order = Order("request", [Job(prompt=prompt, max_tokens=3) for _ in range(n)])
    order.conversation, order.is_flex = conversation, is_flex
    frontend.placement.open(order, frontend.roster.pools["card"], frontend.world.now)
    return order


def homes(frontend):
    found = []
    for conversation in CONVERSATIONS:
        order = begin(frontend, conversation)
        found.append(order.tickets[0].peer.id)
        frontend.placement.close(order)
    return found


def test_frontends_agree_and_a_change_of_workers_moves_only_the_conversations_that_it_must():
    world = fleet(20)
    first, second = world.frontends
    before = homes(first)
    assert homes(second) == before
    assert max(Counter(before).values()) < 2 * len(before) / 20
    world.workers[0].kill()
    new = world.add_worker(capacity=64)
    world.run(5)
    moves = [(old, now) for old, now in zip(before, homes(first), strict=True) if old != now]
    assert {old for old, now in moves if now != new.name} == {"w0"}
    assert new.name in {now for _, now in moves}


def test_one_opening_that_everyone_uses_spreads_over_the_fleet_and_fills_it():
    world = fleet(20, capacity=8)
    orders = [begin(world.frontends[0], 7) for _ in range(200)]
    assert Counter(order.tickets[0].peer is None for order in orders) == {False: 160, True: 40}
    assert world.run(10, until=lambda: all(map(is_over, orders)))
    assert all(map(is_whole, orders))


def test_a_prompts_samples_stay_together():
    order = begin(fleet(20).frontends[0], 7, n=16)
    assert len({ticket.peer for ticket in order.tickets}) == 1


@pytest.mark.parametrize("workers", [20, 200])
def test_a_request_looks_at_one_worker_however_many_there_are(workers, monkeypatch):
    frontend, looks = fleet(workers).frontends[0], []
    monkeypatch.setattr(Peer, "has_room", property(lambda peer: looks.append(peer) or True))
    homes(frontend)
    assert len(looks) == len(CONVERSATIONS)


def test_flex_work_with_one_opening_spreads_too():
    frontend = fleet(20).frontends[0]
    orders = [begin(frontend, 7, is_flex=True) for _ in range(200)]
    held = Counter(order.tickets[0].peer for order in orders)
    assert len(held) == 20 and max(held.values()) < 64 / 3


def test_heartbeats_cost_no_look_at_the_fleet_while_a_request_waits_for_its_keys_slots(monkeypatch):
    frontend, looks = fleet(50).frontends[0], Counter()
    monkeypatch.setattr(Order, "most_running", 2)
    assert begin(frontend, 7, n=4).unplaced
    monkeypatch.setattr(Peer, "has_room", property(lambda peer: looks.update([peer]) or True))
    for peer in frontend.roster.peers.values():
        frontend.tracker.receive(peer.heartbeat)
    assert max(looks.values()) <= 2
