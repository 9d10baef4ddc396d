import pytest

from tests.frontend.fleet.test_flex import CAPACITY, STATEFUL, begin_at_once, finish, fleet, running


def bulk(frontend, count=2 * CAPACITY, owner="key", **fields):
    return [frontend.order(tokens=200, owner=owner, **fields) for _ in range(count)]


@pytest.mark.parametrize("kind", [{}, STATEFUL, {"is_flex": True}])
@pytest.mark.parametrize(("urgent", "usual"), [(-1, 0), (0, 5)])
@pytest.mark.parametrize("through", [0, 1])
def test_an_urgent_request_takes_a_slot_from_its_keys_bulk_at_any_frontend(through, urgent, usual, kind):
    world, first, _ = fleet()
    others = bulk(first, priority=usual, **kind)
    world.run(1.5)
    order = world.frontends[through].order(owner="key", priority=urgent, **kind)
    assert begin_at_once(world, order)
    assert (running(others), len(world.workers[0].engine.jobs)) == (CAPACITY - 1, CAPACITY)
    finish(world, order, *others)


def test_a_keys_waiting_requests_start_by_priority_and_then_by_arrival():
    world, frontend, _ = fleet()
    for tokens in range(CAPACITY):
        frontend.order(tokens=10 + 2 * tokens, priority=-9)
    orders = [frontend.order(tokens=100, priority=priority) for priority in (3, 0, -2, 0, 1)]
    finish(world, *orders)
    assert sorted(range(5), key=lambda index: orders[index].placed_at) == [2, 1, 3, 4, 0]


@pytest.mark.parametrize("through", [0, 1])
def test_priority_takes_no_slot_from_another_key(through):
    world, first, _ = fleet()
    others = [order for key in range(CAPACITY) for order in bulk(first, 1, f"key {key}", priority=9)]
    world.run(1.5)
    world.frontends[through].order(owner="pushy", priority=-9)
    world.run(1)
    assert [(order.running, order.tickets[0].attempt) for order in others] == [(1, 1)] * CAPACITY


def test_priority_does_not_pass_another_key_in_the_queue():
    world, frontend, _ = fleet()
    for key in range(CAPACITY):
        frontend.order(tokens=10 + 2 * key, owner=f"key {key}")
    patient, pushy = frontend.order(owner="patient", priority=9), frontend.order(owner="pushy", priority=-9)
    finish(world, patient, pushy)
    assert patient.placed_at < pushy.placed_at


def test_a_key_trades_its_own_slot_while_it_is_another_keys_turn():
    world, frontend, _ = fleet()
    held = [order for key in range(CAPACITY) for order in bulk(frontend, 1, f"key {key}")]
    world.run(0.5)
    next_in_turn = frontend.order(owner="waiting")
    assert begin_at_once(world, frontend.order(owner="key 3", priority=-1))
    assert [order.running for order in held] == [key != 3 for key in range(CAPACITY)]
    assert not next_in_turn.running


def test_a_wide_urgent_request_keeps_its_slots_from_its_keys_bulk():
    world, frontend, _ = fleet()
    wide = frontend.order(tokens=100, n=CAPACITY, owner="key", priority=-1)
    world.run(0.5)
    bulk(frontend)
    world.run(1)
    assert [(ticket.attempt, ticket.peer is None) for ticket in wide.tickets] == [(1, False)] * CAPACITY


def test_a_full_queue_refuses_a_keys_least_urgent_request():
    _, frontend, _ = fleet(max_queue=2)
    bulk(frontend, CAPACITY, priority=-9)
    orders = [frontend.order(owner="key", priority=priority) for priority in (5, 0, -1)]
    assert [order.error is None for order in orders] == [False, True, True]


def test_no_priority_puts_flex_work_before_an_ordinary_request():
    world, frontend, _ = fleet()
    ordinary = bulk(frontend, CAPACITY, priority=9)
    world.run(0.5)
    flex = frontend.order(owner="key", is_flex=True, priority=-9)
    world.run(1)
    assert (running(ordinary), flex.tickets[0].attempt) == (CAPACITY, 0)
