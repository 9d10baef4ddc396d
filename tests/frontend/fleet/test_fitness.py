"""Workers of one model that differ in their context, images or speech."""

import pytest

from tests.support.world import World, card, is_whole
from tokenbus_frontend.fleet.order import Order
from tokenbus_protocol.job import Job, Media

IMAGE = Media("image", b"")
JOBS = {
    "images": Job(prompt=[[1], IMAGE, IMAGE], max_tokens=40),
    "speech": Job(prompt=[[1]], task="transcribe", max_tokens=40),
    "bad words": Job(prompt=[[1]], bad_words=[[7]], max_tokens=40),
}
CARDS = {
    "card": card(abilities=["generate", "images", "transcribe"], max_images=2, job_options=["bad_words"]),
    "older": card(abilities=["generate", "images", "transcribe"], max_images=2),
    "text": card(),
    "one image": card(abilities=["generate", "images", "transcribe"], max_images=1),
}


def start(frontend, job):
    order = Order("request", [job])
    frontend.placement.open(order, frontend.roster.pools["card"], frontend.world.now)
    return order


def fleet(lesser_card):
    world = World(cards=CARDS)
    frontend, able = world.add_frontend(wait_seconds=5), world.add_worker()
    world.run(0.1)
    lesser = world.add_worker(lesser_card)
    lesser.engine.on_submit = lambda job, sink: job in JOBS.values() and sink.refuse("not here")
    world.run(0.1)
    return world, frontend, able


@pytest.mark.parametrize(("lesser_card", "kind"), [("one image", "images"), ("older", "bad words")])
def test_a_job_goes_only_to_workers_that_take_its_images_and_options(lesser_card, kind):
    world, frontend, _ = fleet(lesser_card)
    orders = [start(frontend, JOBS[kind]) for _ in range(4)]
    world.run(3)
    assert all(map(is_whole, orders))


@pytest.mark.parametrize("is_replaced", [True, False])
@pytest.mark.parametrize("kind", JOBS)
def test_text_moves_to_a_lesser_worker_and_media_wait_for_an_able_one(kind, is_replaced):
    world, frontend, able = fleet("text")
    world.run(10)
    media, text = start(frontend, JOBS[kind]), frontend.order(tokens=40)
    world.run(0.5)
    able.kill()
    world.run(4)
    assert is_whole(text) and media.error is None
    if is_replaced:
        world.add_worker()
    world.run(4)
    assert is_whole(media) if is_replaced else media.error.status == 503


def test_text_passes_images_that_no_free_worker_can_take_and_they_keep_their_place():
    world = World(cards=CARDS)
    frontend, able = world.add_frontend(), world.add_worker(capacity=1)
    world.add_worker("one image", capacity=1)
    world.run(0.1)
    running, waiting = start(frontend, JOBS["images"]), start(frontend, JOBS["images"])
    texts = [frontend.order(tokens=5) for _ in range(30)]
    world.run(1)
    assert is_whole(texts[0]) and not waiting.is_admitted
    world.run(1.3)
    assert is_whole(running) and [job for job, *_ in able.engine.jobs.values()] == [JOBS["images"]]


def two_contexts(capacity=8):
    world = World(cards={"card": card(max_model_len=200), "short": card(max_model_len=50)})
    frontend = world.add_frontend(wait_seconds=5)
    long, short = (world.add_worker(digest, capacity) for digest in world.cards)
    world.run(0.1)
    return world, frontend, long, short


def test_requests_are_prepared_with_the_card_that_allows_most_of_those_that_workers_have_now():
    world, frontend, long, _ = two_contexts()
    assert [pool.digest for pool in frontend.roster.offers["m"]] == ["card"]
    long.desk.stop_taking_work()
    world.run(0.1)
    assert [pool.digest for pool in frontend.roster.offers["m"]] == ["short"]


def test_other_weights_under_the_same_name_get_requests_though_their_context_is_shorter():
    world = World(cards={"card": card(), "retrained": card(lineage="b", max_model_len=50)})
    frontend = world.add_frontend()
    for digest in world.cards:
        world.add_worker(digest)
    world.run(0.1)
    assert [pool.digest for pool in frontend.roster.offers["m"]] == ["card", "retrained"]


@pytest.mark.parametrize(
    ("fields", "running"),
    [
        ({"tokens": 47}, [2, 2]),
        ({"tokens": 48}, [4, 0]),
        ({"tokens": 150, "prompt": [1] * 50}, [4, 0]),
        ({"tokens": 197}, [2, 2]),
        ({"tokens": 197, "min_tokens": 48}, [4, 0]),
    ],
)
def test_a_shorter_context_gets_the_jobs_that_fit_it_and_those_with_no_limit(fields, running):
    world, frontend, *workers = two_contexts()
    orders = [frontend.order(logprobs=0, **fields) for _ in range(4)]
    world.run(0.1)
    assert [worker.desk.running for worker in workers] == running
    world.run(11)
    assert all(map(is_whole, orders))


def test_a_short_request_passes_long_ones_that_wait_for_the_longer_context():
    world, frontend, *_ = two_contexts(capacity=1)
    long_ones = [frontend.order(tokens=60) for _ in range(2)]
    short_one = frontend.order()
    world.run(1)
    assert is_whole(short_one)
    world.run(6)
    assert all(map(is_whole, long_ones))


@pytest.mark.parametrize("prompt_length", [3, 60])
@pytest.mark.parametrize("is_replaced", [True, False])
def test_an_answer_is_never_cut_short_by_the_worker_that_takes_it_over(is_replaced, prompt_length):
    world, frontend, long, _ = two_contexts()
    order = frontend.order(tokens=80, prompt=[1] * prompt_length)
    world.run(0.5)
    long.kill()
    world.run(4)
    assert (order.error, order.tickets[0].finish) == (None, None)
    if is_replaced:
        world.add_worker()
    world.run(4)
    assert is_whole(order) if is_replaced else order.error.code == "no_worker"


def test_more_logprobs_than_a_worker_allows_go_to_one_that_allows_them():
    world = World(cards={"card": card(), "few": card(max_logprobs=5)})
    frontend, workers = world.add_frontend(), [world.add_worker(digest) for digest in world.cards]
    world.run(0.1)
    frontend.order(batch=4, logprobs=6)
    world.run(0.1)
    assert [worker.desk.running for worker in workers] == [4, 0]


def test_a_request_that_waited_for_the_longer_context_tries_the_shorter_once_that_is_all_there_is():
    world, frontend, long, short = two_contexts(capacity=1)
    _, waiting = (frontend.order(tokens=60) for _ in range(2))
    world.run(0.2)
    long.desk.stop_taking_work()
    world.run(0.2)
    assert waiting.is_admitted and short.desk.running == 1


def test_each_prompt_of_a_batch_goes_to_a_worker_that_fits_it():
    world, frontend, _, short = two_contexts(capacity=1)
    frontend.order(tokens=60)
    batch = Order("request", [Job(prompt=[[1]], max_tokens=tokens) for tokens in (60, 40)])
    frontend.placement.open(batch, frontend.roster.pools["card"], world.now)
    world.run(3.5)
    assert short.desk.running == 1
