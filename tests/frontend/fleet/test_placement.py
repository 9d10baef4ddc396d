import pytest

from tests.support.world import World, card, is_whole
from tokenbus_protocol.messages import Step


def fleet(workers=1, capacity=8, **limits):
    world = World()
    frontend = world.add_frontend(**limits)
    for _ in range(workers):
        world.add_worker(capacity=capacity)
    world.run(0.1)
    return world, frontend


def test_load_is_spread_evenly():
    world, frontend = fleet(workers=4)
    for _ in range(12):
        frontend.order(tokens=100)
    world.run(0.1)
    assert [worker.desk.running for worker in world.workers] == [3, 3, 3, 3]


def test_load_from_another_frontend_is_counted():
    world, first = fleet()
    second = world.add_frontend()
    first.order(tokens=500, batch=4)
    idle = world.add_worker()
    world.run(1.5)
    second.order(tokens=500, batch=4)
    world.run(0.1)
    assert idle.desk.running == 4


def test_one_step_of_many_requests_is_one_message():
    world, frontend = fleet()
    frontend.order(tokens=5, batch=8)
    world.run(0.01)
    steps = []
    world.delays = lambda sender, receiver, message: steps.append(message) or [0.001]
    world.run(1)
    assert [len(step.slices) for step in steps if isinstance(step, Step)] == [8] * 5


def test_a_batch_larger_than_the_fleet_completes_and_lets_others_by():
    world, frontend = fleet(capacity=2, wait_seconds=2)
    batch, single = frontend.order(batch=40), frontend.order()
    world.run(3)
    assert is_whole(single)
    assert not is_whole(batch)
    world.run(30)
    assert is_whole(batch)


def test_closing_an_order_frees_the_engine_and_the_line():
    world, frontend = fleet(capacity=1)
    running, waiting = frontend.order(tokens=500), frontend.order(tokens=500)
    world.run(0.2)
    frontend.placement.close(waiting)
    frontend.placement.close(running)
    world.run(0.01)
    assert not world.workers[0].engine.jobs
    assert not waiting.is_admitted


def test_a_refusal_names_the_field_and_harms_no_other_request():
    world, frontend = fleet()
    world.workers[0].engine.on_submit = lambda job, sink: job.seed and sink.refuse("too odd", "seed")
    bad, good = frontend.order(seed=7), frontend.order()
    world.run(2)
    assert (bad.error.status, bad.error.field, bad.is_admitted) == (400, "seed", False)
    assert is_whole(good)


@pytest.mark.parametrize("identity", [{"role": "encode"}, {"requires": ["something newer"]}])
def test_a_worker_with_an_unknown_role_or_requirement_is_never_picked(identity):
    world, frontend = fleet()
    stranger = world.add_worker(**identity)
    world.run(0.1)
    frontend.order(batch=4)
    world.run(0.1)
    assert (world.workers[0].desk.running, stranger.desk.running) == (4, 0)


def test_work_goes_only_to_the_same_weights_with_enough_context():
    cards = {
        "card": card(),
        "new template": card(chat_templates={"default": "x"}),
        "short": card(max_model_len=10),
        "other weights": card(lineage="b"),
        "other name": card(names=["n"]),
    }
    world = World(cards=cards)
    frontend = world.add_frontend()
    for digest in cards:
        world.add_worker(digest)
    world.run(0.1)
    frontend.order(batch=10)
    world.run(0.1)
    assert [worker.desk.running for worker in world.workers] == [5, 5, 0, 0, 0]


def test_samples_of_one_prompt_share_a_worker():
    world, frontend = fleet(workers=2)
    frontend.order(n=3, batch=2)
    frontend.order(n=2)
    world.run(0.1)
    assert sorted(worker.desk.running for worker in world.workers) == [3, 5]


def test_a_full_line_refuses_at_once_and_those_in_it_are_served():
    world, frontend = fleet(capacity=2, max_queue=3)
    orders = [frontend.order() for _ in range(7)]
    assert [order.error and order.error.code for order in orders] == [None] * 5 + ["overloaded"] * 2
    world.run(3)
    assert all(map(is_whole, orders[:5]))


def test_waiting_in_vain_does_not_reveal_the_models_other_names():
    world = World(cards={"card": card(names=["internal", "m"])})
    frontend, worker = world.add_frontend(wait_seconds=1), world.add_worker()
    world.run(0.1)
    order = frontend.order(tokens=500)
    world.run(0.1)
    worker.kill()
    world.run(10)
    assert order.error.code == "no_worker"
    assert "internal" not in order.error.message


def test_a_frontend_gets_its_share_of_a_worker_that_another_keeps_full():
    world, greedy = fleet(capacity=4)
    newcomer = world.add_frontend()
    greedy.order(batch=1000)
    world.run(1.5)
    order = newcomer.order(batch=2)
    world.run(1)
    assert is_whole(order)
