"""Workers that differ in their weights, adapters or pause, on a made-up bus."""

from msgspec.structs import replace

from tests.support.world import SUBJECTS, World, card, is_over, is_whole
from tokenbus_frontend.fleet.pool import Vacancy
from tokenbus_protocol.directive import Directive, Weights
from tokenbus_protocol.messages import Standing


def fleet(workers, **options):
    world = World(**options)
    frontend = world.add_frontend(wait_seconds=5)
    for _ in range(workers):
        world.add_worker()
    world.run(0.1)
    return world, frontend


def carry_out(world, worker, directive):
    desk, serial = worker.desk, (worker.desk.identity.standing or 0) + 1
    weights = Weights(directive.stamp, "new") if directive.kind == "weights" else desk.identity.weights
    desk.identity = replace(desk.identity, weights=weights, standing=serial)
    desk.announce()
    worker.send(SUBJECTS.heartbeats, Standing(worker.name, serial, [directive]))
    world.run(0.1)


def test_an_answer_whose_weights_have_gone_ends_however_often_the_others_reload():
    world, frontend = fleet(1)
    order = frontend.order(tokens=1000)
    world.run(0.5)
    world.workers[0].kill()
    other = world.add_worker()
    for stamp in range(1, 5):
        other.desk.enter("paused")
        carry_out(world, other, Directive("weights", stamp, value="path"))
        world.run(0.5)
        other.desk.enter("serving")
        world.run(2)
    assert order.error.code == "weights_changed"


def test_an_idle_worker_that_is_behind_is_no_room_and_keys_still_share_the_others():
    world, frontend = fleet(2)
    carry_out(world, world.workers[0], Directive("weights", 1, value="path"))
    frontend.order(tokens=1000, batch=8, owner="heavy")
    world.run(0.5)
    assert frontend.roster.pools["card"].vacancy(None) is Vacancy.LINE
    light = frontend.order(owner="light")
    world.run(3, until=lambda: is_over(light))
    assert is_whole(light)
    assert not world.workers[1].desk.outcomes


def test_an_adapters_name_goes_when_its_model_has_only_workers_that_cannot_have_it():
    for successor, stamp, is_kept in (("card", 0, False), ("other", 1, False), ("card", 1, True)):
        world, frontend = fleet(1, cards={"card": card(), "other": card(lineage="b")})
        carry_out(world, world.workers[0], Directive("adapter", stamp, "sql", "path", digest="d"))
        world.workers[0].kill()
        world.run(4)
        assert frontend.roster.adapters == {"sql": "m"}
        world.add_worker(successor)
        world.run(0.1)
        assert ("sql" in frontend.roster.adapters, "sql" in frontend.roster.offers) == (is_kept, is_kept)
