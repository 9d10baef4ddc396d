import pytest

from tests.support.world import World, is_over, is_whole

CAPACITY = 8


def fleet():
    world = World()
    frontend = world.add_frontend()
    worker = world.add_worker(capacity=CAPACITY)
    world.run(0.1)
    return world, frontend, worker


def finish(world, *orders):
    """Returns once all have ended, each with one answer and no token twice."""
    assert world.run(600, until=lambda: all(map(is_over, orders)))
    assert all(map(is_whole, orders))


def test_a_wide_request_takes_every_slot_that_nobody_else_wants():
    world, frontend, worker = fleet()
    frontend.order(tokens=100, n=20)
    world.run(0.5)
    assert len(worker.engine.jobs) == CAPACITY


@pytest.mark.parametrize("other", ["wide", "light"])
@pytest.mark.parametrize("shape", [{"n": 20}, {"batch": 20}, {"n": 20, "logprobs": 0}])
def test_a_wide_request_makes_room_for_a_small_one_and_still_ends_whole(shape, other):
    world, frontend, _ = fleet()
    wide = frontend.order(tokens=200, owner="wide", **shape)
    world.run(0.5)
    small = frontend.order(tokens=2, owner=other)
    finish(world, small)
    assert not any(ticket.finish for ticket in wide.tickets)
    finish(world, wide)


def test_a_key_with_many_long_requests_makes_room_for_another_key():
    world, frontend, _ = fleet()
    many = [frontend.order(tokens=200, owner="many") for _ in range(2 * CAPACITY)]
    world.run(0.5)
    finish(world, frontend.order(tokens=2, owner="light"))
    assert not any(map(is_over, many))
    finish(world, *many)


def test_two_greedy_keys_settle_and_do_not_take_slots_back_and_forth():
    world, frontend, _ = fleet()
    first = frontend.order(tokens=400, n=20, owner="first")
    world.run(0.5)
    second = frontend.order(tokens=400, n=20, owner="second")
    world.run(1)
    attempts = [ticket.attempt for ticket in first.tickets + second.tickets]
    world.run(10)
    assert [ticket.attempt for ticket in first.tickets + second.tickets] == attempts
    assert first.running + second.running == CAPACITY
    assert first.running <= 2 * second.running + 1


@pytest.mark.parametrize("state", [{"presence_penalty": 1.0}, {"seed": 1, "temperature": 1.0}])
def test_choices_with_a_samplers_state_are_never_set_aside_but_leave_room(state):
    world, frontend, _ = fleet()
    wide = frontend.order(tokens=100, n=20, owner="wide", **state)
    world.run(0.5)
    finish(world, frontend.order(tokens=2, owner="light"))
    assert not any(ticket.finish for ticket in wide.tickets)
    finish(world, wide)
    assert {ticket.attempt for ticket in wide.tickets} == {1}


def test_a_request_gives_back_the_slots_beyond_its_keys_limit():
    world, frontend, worker = fleet()
    wide = frontend.order(tokens=100, n=6)
    world.run(0.5)
    wide.width = lambda: 2
    world.run(0.5)
    for _ in range(10):
        assert len(worker.engine.jobs) <= 2
        world.run(1)
    finish(world, wide)
    assert +wide.held == {}


def test_a_choice_that_is_stopped_while_it_is_set_aside_is_not_sent_again():
    world, frontend, _ = fleet()
    wide = frontend.order(tokens=100, n=CAPACITY, owner="wide")
    world.run(0.5)
    light = frontend.order(tokens=20, owner="light")
    [aside] = wide.unplaced
    frontend.placement.close_ticket(aside)
    finish(world, light)
    world.run(20)
    assert (aside.attempt, len(frontend.roster.pools["card"].line)) == (1, 0)
