import pytest

from tests.support.world import World, card, is_whole


def busy_fleet(**limits):
    world = World()
    frontend = world.add_frontend(**limits)
    world.add_worker(capacity=1)
    world.run(0.1)
    frontend.order(owner="flood")
    return world, frontend


def test_keys_take_turns_however_many_requests_each_has_waiting():
    world, frontend = busy_fleet()
    flood = [frontend.order(owner="flood") for _ in range(20)]
    quiet = [frontend.order(owner="quiet") for _ in range(3)]
    world.run(20)
    started = sorted(flood + quiet, key=lambda order: order.first_token_at)
    assert [order.owner for order in started[:7]] == ["flood", "quiet"] * 3 + ["flood"]
    assert [order for order in started if order.owner == "flood"] == flood


def test_a_full_line_refuses_the_latest_requests_of_the_key_that_filled_it():
    world, frontend = busy_fleet(max_queue=6)
    flood = [frontend.order(owner="flood") for _ in range(8)]
    quiet = [frontend.order(owner="quiet") for _ in range(4)]
    flood.append(frontend.order(owner="flood"))
    line = frontend.roster.pools["card"].line
    assert (len(line), set(line)) == (6, {*flood[:3], *quiet[:3]})
    world.run(20)
    assert all(map(is_whole, flood[:3] + quiet[:3]))
    assert {order.error.code for order in flood[3:] + quiet[3:]} == {"overloaded"}
    assert len(line) == 0


def test_a_line_full_of_batches_that_have_begun_still_takes_another_key():
    world, frontend = busy_fleet(max_queue=2)
    batches = [frontend.order(owner="flood", batch=10) for _ in range(2)]
    while not all(order.has_begun for order in batches):
        world.run(0.05)
    quiet = frontend.order(owner="quiet")
    world.run(30)
    assert all(map(is_whole, [*batches, quiet]))


@pytest.mark.parametrize("flooded", ["old", "new"])
def test_keys_take_turns_whichever_card_of_the_model_prepared_their_requests(flooded):
    world = World(cards={"old": card(), "new": card(chat_templates={"default": "x"})})
    frontend = world.add_frontend()
    for digest in world.cards:
        world.add_worker(digest, capacity=1)
    world.run(0.1)
    [other] = world.cards.keys() - {flooded}
    flood = [frontend.order(owner="flood", digest=flooded) for _ in range(22)]
    quiet = [frontend.order(owner="quiet", digest=other) for _ in range(3)]
    world.run(20)
    started = sorted(flood + quiet, key=lambda order: order.first_token_at)
    assert set(quiet) <= set(started[:8])


def test_a_card_with_the_names_of_two_others_joins_their_lines_and_loses_no_request():
    world = World(cards={"m": card(), "n": card(names=["n"])})
    frontend = world.add_frontend()
    served = {name: [] for name in world.cards}
    for name, prompts in served.items():
        worker = world.add_worker(name, capacity=1)
        worker.engine.on_submit = lambda job, sink, prompts=prompts: prompts.append(job.prompt)
    world.run(0.1)
    orders = [frontend.order(digest=name, prompt=[ord(name)]) for name in "mmmnnn"]
    pools = frontend.roster.pools
    assert [len(pool.line) for pool in pools.values()] == [2, 2]
    frontend.roster.add_card("both", card(names=["m", "n"]))
    assert [len(pool.line) for pool in pools.values()] == [4, 4, 4]
    world.run(3)
    assert all(map(is_whole, orders))
    assert served == {name: [[[ord(name)]]] * 3 for name in "mn"}
