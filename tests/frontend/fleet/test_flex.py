import pytest
from msgspec.structs import replace

from tests.support.world import STEP_SECONDS, World, card, is_over, is_whole
from tokenbus_frontend.fleet.pool import SHORTEST_FLEX_LINE, Vacancy
from tokenbus_protocol.messages import Heartbeat, Submit

CAPACITY = 8
STATEFUL = {"presence_penalty": 1.0}


def fleet(workers=1, **limits):
    world = World()
    frontends = [world.add_frontend(**limits) for _ in range(2)]
    for _ in range(workers):
        world.add_worker(capacity=CAPACITY)
    world.run(0.1)
    return world, *frontends


def bulk(frontend, count=2 * CAPACITY, tokens=200, **fields):
    return [frontend.order(tokens=tokens, is_flex=True, **fields) for _ in range(count)]


def running(orders):
    return sum(order.running for order in orders)


def finish(world, *orders):
    assert world.run(600, until=lambda: all(map(is_over, orders)))
    assert all(map(is_whole, orders))


def begin_at_once(world, *orders):
    return world.run(1.5 * STEP_SECONDS, until=lambda: all(order.tickets[0].tokens for order in orders))


@pytest.mark.parametrize("state", [{}, STATEFUL])
@pytest.mark.parametrize("through", [0, 1])
def test_flex_work_takes_every_slot_and_gives_each_up_at_once_to_any_frontend(through, state):
    world, first, _ = fleet()
    flex = bulk(first, **state)
    world.run(1.5)
    assert running(flex) == CAPACITY

    ordinary = [world.frontends[through].order(tokens=20) for _ in range(CAPACITY)]
    assert begin_at_once(world, *ordinary)
    assert (running(flex), len(world.workers[0].engine.jobs)) == (0, CAPACITY)

    finish(world, *ordinary)
    world.run(0.2)
    assert running(flex) == CAPACITY
    finish(world, *flex)
    assert {order.failovers for order in flex} == {0}
    assert first.roster.peers["w0"].flex_jobs == world.workers[0].desk.flex_jobs == 0


def test_the_flex_job_that_loses_least_gives_way():
    world, first, second = fleet()
    longer = bulk(first, CAPACITY - 2)
    world.run(1)
    [shorter] = bulk(first, 1)
    world.run(0.5)
    [stateful] = bulk(first, 1, **STATEFUL)
    world.run(0.1)
    assert begin_at_once(world, second.order())
    assert (running(longer), shorter.running, stateful.running) == (CAPACITY - 2, 0, 1)


@pytest.mark.parametrize("through", [0, 1])
def test_flex_work_waits_past_the_deadline_and_behind_all_other_requests(through):
    world, first, _ = fleet(wait_seconds=3)
    flex = []
    for turn in range(5):
        ordinary = [first.order(tokens=20) for _ in range(2 * CAPACITY)]
        world.run(0.1)
        if not turn:
            flex = bulk(world.frontends[through], 2, tokens=40)
        assert world.run(5, until=lambda last=ordinary[-1]: last.running)
        assert not any(order.is_admitted or order.error for order in flex)
    finish(world, *flex)


def test_flex_work_neither_fills_the_queue_nor_hides_a_free_slot():
    world, first, second = fleet(max_queue=1)
    flex = bulk(first, 100)
    world.run(1.5)
    assert {each.roster.pools["card"].vacancy(1) for each in (first, second)} == {Vacancy.SLOT}
    ordinary = [first.order() for _ in range(CAPACITY + 2)]
    assert [order.error is None for order in ordinary] == [True] * (CAPACITY + 1) + [False]
    assert not any(order.error for order in flex)


def test_the_flex_queue_is_bounded_and_refuses_the_key_with_most_in_it():
    _, frontend, _ = fleet()
    flood = bulk(frontend, CAPACITY + SHORTEST_FLEX_LINE + 1, owner="flood")
    [light] = bulk(frontend, 1, owner="light")
    assert [order.error.code for order in flood if order.error] == ["overloaded"] * 2
    assert light.error is None


@pytest.mark.parametrize("through", [0, 1])
def test_two_keys_share_the_spare_slots_and_then_leave_each_other_be(through):
    world, first, _ = fleet()
    earlier = bulk(first, tokens=400, owner="earlier")
    world.run(1.5)
    later = bulk(world.frontends[through], tokens=400, owner="later")
    world.run(1)
    assert running(earlier) + running(later) == CAPACITY
    assert running(later) >= 3
    attempts = [order.tickets[0].attempt for order in earlier + later]
    world.run(10)
    assert [order.tickets[0].attempt for order in earlier + later] == attempts
    finish(world, *earlier, *later)


def test_a_keys_flex_work_does_not_cost_its_other_requests_their_turn():
    world, frontend, _ = fleet()
    flex = bulk(frontend, owner="both")
    world.run(0.5)
    assert running(flex) == CAPACITY
    assert +frontend.order(owner="other").held == {"other": 1}


def test_flex_work_spreads_whatever_the_router_prefers():
    class First:
        def pick(self, ticket, peers):
            return peers[0]

    world, frontend, _ = fleet(workers=2, router=First())
    bulk(frontend, CAPACITY)
    world.run(0.2)
    assert min(len(worker.engine.jobs) for worker in world.workers) >= 2


@pytest.mark.parametrize(("others", "at_once"), [(0, 4), (1, 1)])
def test_beside_other_requests_long_flex_prompts_are_read_one_at_a_time(others, at_once):
    world, first, second = fleet()
    for _ in range(others):
        second.order(tokens=200)
    world.run(1.5)
    flex = bulk(first, 4, prompt=range(1000))
    assert running(flex) == at_once
    world.run(4.5 * STEP_SECONDS)
    assert running(flex) == 4


def test_flex_work_outlasts_a_time_with_no_worker():
    world, frontend, _ = fleet(wait_seconds=1)
    flex = bulk(frontend, tokens=40)
    world.run(0.5)
    world.workers[0].kill()
    world.run(60)
    world.add_worker()
    finish(world, *flex)


def test_flex_work_does_not_wait_for_weights_that_were_replaced():
    world = World(cards={"card": card(), "new": card(lineage="b")})
    frontend, old = world.add_frontend(wait_seconds=1), world.add_worker()
    world.run(0.1)
    flex = bulk(frontend)
    world.run(0.5)
    old.kill()
    world.add_worker("new")
    world.run(10)
    assert {order.error and order.error.code for order in flex} == {"no_worker"}


def test_a_failed_over_flex_job_does_not_crowd_a_full_worker():
    world, frontend, _ = fleet(workers=2)
    flex = bulk(frontend)
    world.run(0.5)
    world.workers[0].kill()
    world.run(2)
    assert len(world.workers[1].engine.jobs) == CAPACITY
    finish(world, *flex)


def test_flex_work_goes_through_prefill_workers_and_leaves_no_count_behind():
    world, frontend, _ = fleet(workers=0)
    world.add_worker(takes_handoffs=True)
    prefiller = world.add_worker(role="prefill")
    world.run(0.1)
    flex = bulk(frontend, tokens=20)
    ordinary = [frontend.order() for _ in range(CAPACITY)]
    assert running(ordinary) == CAPACITY
    finish(world, *flex, *ordinary)
    assert prefiller.desk.outcomes["finished"] > CAPACITY
    assert {(peer.flex_jobs, peer.expected) for peer in frontend.roster.peers.values()} == {(0, 0)}


def test_on_a_worker_that_knows_no_flex_a_frontend_takes_its_own_slots_back():
    world = World()
    transmit = world.transmit

    def as_the_last_release(sender, subject, message, bounce):
        if isinstance(message, Heartbeat):
            message = replace(message, flex_by_frontend=None)
        elif isinstance(message, Submit):
            message = replace(message, is_flex=False)
        transmit(sender, subject, message, bounce)

    world.transmit = as_the_last_release
    frontend, worker = world.add_frontend(), world.add_worker(capacity=CAPACITY)
    world.run(0.1)
    flex = bulk(frontend, owner="bulk")
    world.run(0.5)
    ordinary = [frontend.order() for _ in range(CAPACITY)]
    assert begin_at_once(world, *ordinary)
    assert len(worker.engine.jobs) == CAPACITY
    finish(world, *flex, *ordinary)


@pytest.mark.parametrize("seed", range(10))
def test_every_mix_of_urgencies_ends_whole_on_a_bus_that_loses_messages(seed):
    world = World(seed)
    frontends = [world.add_frontend(wait_seconds=600, max_queue=1000) for _ in range(3)]
    workers = [world.add_worker(capacity=4) for _ in range(2)]
    world.run(0.1)
    chance, orders = world.random, []
    world.delays = lambda *_: [] if chance.random() < 0.01 else [0.001]
    for _ in range(100):
        urgency = {"is_flex": chance.random() < 0.5, "priority": chance.randint(-1, 1)}
        shape = {"tokens": chance.randint(1, 30), "n": chance.choice([1, 1, 3])}
        state = chance.choice([{}, STATEFUL])
        orders.append(chance.choice(frontends).order(owner=chance.choice("ab"), **urgency, **shape, **state))
        world.run(chance.random() / 5)
        assert all(each.desk.running <= 4 or not each.desk.flex_jobs for each in workers)
    finish(world, *orders)
    assert {peer.flex_jobs for each in frontends for peer in each.roster.peers.values()} == {0}
