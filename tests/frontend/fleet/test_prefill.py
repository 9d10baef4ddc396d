"""Prefill and decode on separate workers, on a made-up bus."""

import pytest

from tests.support.world import World, is_over, is_whole
from tokenbus_frontend.fleet.prefill import TRANSFER_SECONDS
from tokenbus_protocol.messages import Step

LONG = range(100, 140)
SHORT = range(100, 110)


def split(seed=0, decoders=1, prefillers=1, capacity=8):
    world = World(seed)
    frontend = world.add_frontend(min_prefill_tokens=32)
    world.decoders = [world.add_worker(capacity=capacity, takes_handoffs=True) for _ in range(decoders)]
    world.prefillers = [world.add_worker(role="prefill") for _ in range(prefillers)]
    for worker in world.workers:
        worker.given = []
        worker.engine.on_submit = lambda job, sink, given=worker.given: given.append(job)
    world.run(0.1)
    return world, frontend


def finish(world, order, seconds=20):
    assert world.run(seconds, until=lambda: is_over(order))
    assert is_whole(order)


def test_a_long_prompt_goes_by_the_prefill_worker_whose_cache_hits_are_the_usage():
    world, frontend = split()
    order = frontend.order(prompt=LONG, logprobs=0, cache_salt="key")
    finish(world, order)
    [prefill], [decode] = world.prefillers[0].given, world.decoders[0].given
    assert (prefill.task, prefill.max_tokens, prefill.logprobs, prefill.cache_salt) == (
        "prefill",
        0,
        None,
        "key",
    )
    assert decode.handoff == b"handoff"
    assert (order.tickets[0].report.cached_tokens, order.failovers) == (0, 0)


@pytest.mark.parametrize("fields", [{"prompt": SHORT}, {"prompt": LONG, "prompt_logprobs": 0}])
def test_a_short_or_scored_prompt_goes_straight_to_a_decoder(fields):
    world, frontend = split()
    finish(world, frontend.order(**fields))
    assert not world.prefillers[0].given


def test_a_worker_that_is_no_decoder_gets_no_handoff():
    world, frontend = split(decoders=0)
    world.add_worker()
    world.run(0.1)
    finish(world, frontend.order(prompt=LONG))
    assert not world.prefillers[0].given


def test_prefill_workers_alone_serve_nothing():
    world, frontend = split(decoders=0)
    order = frontend.order(prompt=LONG)
    world.run(31)
    assert (order.error.code, frontend.roster.offers, world.prefillers[0].given) == ("no_worker", {}, [])


def test_a_decoder_keeps_a_slot_for_each_prompt_that_is_being_prefilled():
    world, frontend = split(capacity=2)
    orders = [frontend.order(prompt=LONG) for _ in range(5)]
    assert sum(order.running for order in orders) == 2
    for order in orders:
        finish(world, order)
    assert len(world.prefillers[0].given) == 5
    assert [peer.expected for peer in frontend.roster.peers.values()] == [0, 0]


def test_only_the_decoder_admits_or_refuses_a_request():
    world, frontend = split()
    world.prefillers[0].engine.context = 20
    finish(world, frontend.order(prompt=LONG))

    world.prefillers[0].engine.context = 1000
    world.decoders[0].engine.on_submit = lambda job, sink: sink.refuse("bad", "grammar")
    order = frontend.order(prompt=LONG)
    world.run(1)
    assert (order.error.status, order.is_admitted) == (400, False)


@pytest.mark.parametrize("prefiller_dies", [False, True])
def test_a_transfer_that_hangs_is_given_up(prefiller_dies):
    world, frontend = split()
    engine = world.decoders[0].engine
    engine.on_submit = lambda job, sink: job.handoff and engine.jobs.pop(sink)
    order = frontend.order(prompt=LONG)
    world.run(1)
    assert not order.tickets[0].tokens
    if prefiller_dies:
        world.prefillers[0].kill()
    finish(world, order, 4 if prefiller_dies else TRANSFER_SECONDS + 1)


@pytest.mark.parametrize("seed", range(40))
def test_answers_are_whole_whatever_dies_or_is_lost_at_any_moment(seed):
    world, frontend = split(seed, decoders=2, prefillers=2, capacity=4)
    chance, orders = world.random, []

    def delays(sender, receiver, message):
        return [] if isinstance(message, Step) and chance.random() < 0.05 else [chance.uniform(0, 0.01)]

    def fail_some(job, sink):
        if job.handoff and chance.random() < 0.2:
            sink.fail("the transfer failed")

    world.delays, world.decoders[1].engine.on_submit = delays, fail_some
    for _ in range(20):
        world.at(chance.uniform(0.1, 1), None, lambda: orders.append(frontend.order(prompt=LONG, n=2)))
    for victim in (world.decoders[0], *world.prefillers[: chance.randint(1, 2)]):
        world.at(
            chance.uniform(0.1, 1.2),
            None,
            chance.choice([victim.kill, lambda victim=victim: victim.freeze(5)]),
        )
    world.run(2)
    assert world.run(90, until=lambda: all(map(is_over, orders)))
    assert all(map(is_whole, orders))
    world.run(10)
    assert not any(worker.desk.running for worker in world.workers if worker.is_alive)
    assert not any(peer.expected or peer.tickets for peer in frontend.roster.peers.values())


def test_a_decoder_knows_that_a_job_is_on_its_way_so_that_a_reload_can_wait_for_it():
    world, frontend = split()
    engine, desk = world.prefillers[0].engine, world.decoders[0].desk
    engine.on_submit = lambda job, sink: engine.jobs.pop(sink)
    order = frontend.order(prompt=LONG)
    world.run(5)
    assert (desk.running, desk.has_work) == (0, True)
    frontend.placement.close(order)
    world.run(3)
    assert not desk.has_work
