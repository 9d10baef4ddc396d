"""A worker whose card, capacity or state changes while it runs."""

import pytest
from msgspec.structs import replace

from tests.support.world import World, card, is_whole
from tokenbus_protocol.card import card_digest, encode_card
from tokenbus_protocol.messages import Heartbeat, Submit

WIDER = card(names=["m", "adapter"], abilities=["generate", "embed"])
NARROWER = [card(lineage="b"), card(names=["n"]), card(max_model_len=5), card(abilities=["embed"])]


def digest_of(offered):
    return card_digest(encode_card(offered))


def fleet():
    world = World(cards={"card": card(), **{digest_of(each): each for each in (WIDER, *NARROWER)}})
    frontend, worker = world.add_frontend(), world.add_worker()
    world.run(0.1)
    return world, frontend, worker


def test_a_worker_gains_a_name_and_an_ability_without_disturbing_its_answers():
    world, frontend, worker = fleet()
    running = frontend.order()
    world.run(0.2)
    worker.desk.offer(WIDER, 8)
    crossing = frontend.order()
    world.run(0.01)
    [pool] = frontend.roster.offers["adapter"]
    assert pool.card == WIDER
    orders = [running, crossing, frontend.order(digest=pool.digest, task="embed")]
    world.run(1)
    assert all(is_whole(order) and order.tickets[0].attempt == 1 for order in orders)


def test_a_new_capacity_is_used_at_once():
    world, frontend, worker = fleet()
    frontend.order(tokens=100, batch=20)
    world.run(0.1)
    worker.desk.offer(card(), 12)
    frontend.roster.add_card(digest_of(card()), card())
    world.run(0.2)
    assert worker.desk.running == 12


@pytest.mark.parametrize("narrower", NARROWER)
def test_a_job_that_crosses_a_change_of_card_runs_only_where_it_still_can(narrower):
    world, frontend, worker = fleet()
    worker.desk.offer(narrower, 8)
    crossing = frontend.order(min_tokens=10)
    world.run(2)
    assert not crossing.is_admitted
    [pool] = frontend.roster.offers[narrower.names[0]]
    assert pool.card == narrower
    later = frontend.order(tokens=1, digest=pool.digest, task=narrower.abilities[0])
    world.run(0.2)
    assert is_whole(later)
    world.add_worker()
    world.run(1)
    assert is_whole(crossing)


@pytest.mark.parametrize("offered", [WIDER, *NARROWER])
def test_a_frontend_that_keeps_the_first_card_is_served_only_while_that_card_holds(offered):
    world, frontend, worker = fleet()
    receive = worker.receive
    worker.receive = lambda message: receive(
        replace(message, card="") if isinstance(message, Submit) else message
    )
    world.delays = lambda sender, receiver, message: [] if isinstance(message, Heartbeat) else [0.001]
    worker.desk.offer(offered, 8)
    order = frontend.order()
    world.run(1)
    assert (order.error, order.is_admitted) == (None, offered is WIDER)


@pytest.mark.parametrize("change", [{"state": "paused"}, {"role": "prefill"}, {"requires": ["more"]}])
def test_a_worker_gets_no_new_work_for_as_long_as_its_heartbeats_ask_for_none(change):
    world, frontend, _ = fleet()
    running, receive = frontend.order(tokens=40), frontend.receive
    frontend.receive = lambda message: receive(
        replace(message, **change) if isinstance(message, Heartbeat) else message
    )
    world.run(1.2)
    waiting = frontend.order()
    world.run(1.2)
    assert is_whole(running) and not waiting.is_admitted
    frontend.receive = receive
    world.run(2)
    assert is_whole(waiting)
