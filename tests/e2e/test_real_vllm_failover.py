"""Real vLLM workers fail in mid-answer, and the shared one takes over.

Streams are sure to be on the victim, because every other worker is frozen until the fault.
"""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import psutil
import pytest

from tests.support.cluster import VLLM_DEADLINE_SECONDS
from tests.support.processes import wait_until
from tests.support.streams import Stream

pytestmark = pytest.mark.vllm

COLOURS = {"type": "array", "items": {"enum": ["red", "green", "blue"]}, "minItems": 24, "maxItems": 24}
SCHEMA = {
    "type": "object",
    "properties": {"colours": COLOURS},
    "required": ["colours"],
    "additionalProperties": False,
}
STORY = {"prompt": "Once upon a time", "temperature": 0, "max_tokens": 48, "ignore_eos": True}
JSON = {
    "prompt": "Some colours, as JSON: ",
    "temperature": 1,
    "max_tokens": 200,
    "structured_outputs": {"json": SCHEMA, "disable_any_whitespace": True},
}
REQUESTS = {
    "json": JSON,
    "seeded json": {**JSON, "seed": 3},
    "greedy": {**STORY, "logprobs": 1},
    "two choices": {**STORY, "n": 2},
    "repetition penalty": {**STORY, "repetition_penalty": 1.3},
    "penalties": {**STORY, "presence_penalty": 1.5, "frequency_penalty": 1.5, "logprobs": 1},
    "min_tokens": {**STORY, "ignore_eos": False, "min_tokens": 40, "logit_bias": {"2": 100}},
    "allowed and listed": {
        **STORY,
        "allowed_token_ids": [260, 281, 28],
        "logprobs": 0,
        "logprob_token_ids": [7],
    },
    # It would say " cat" every time, and may not say it twice running.
    "bad words": {**STORY, "logit_bias": {"2644": 100}, "bad_words": ["cat cat"]},
    "seeded": {**STORY, "temperature": 1, "seed": 7, "n": 2},
}


@pytest.fixture(scope="module")
def pool():
    with ThreadPoolExecutor(len(REQUESTS)) as pool:
        yield pool


@pytest.fixture(scope="module")
def undisturbed(vllm_cluster, pool):
    streams = {name: Stream(pool, vllm_cluster.url, fields) for name, fields in REQUESTS.items()}
    for stream in streams.values():
        stream.reading.result()
    return streams


@pytest.fixture(scope="module")
def victims(vllm_cluster, undisturbed):
    cluster = vllm_cluster
    stalling = [
        "--stall-seconds",
        10,
        "--disable-log-stats",
        "--max-num-batched-tokens",
        32,
        "--max-num-seqs",
        16,
    ]
    victims = [
        cluster.add_worker(*cluster.vllm_options, *own, engine="vllm", wait=False) for own in ([], stalling)
    ]
    try:
        yield [victim.wait_ready(VLLM_DEADLINE_SECONDS) for victim in victims]
    finally:
        for victim in victims:
            victim.close()
            cluster.workers.remove(victim)
        Stream(ThreadPoolExecutor(1), cluster.url, {**STORY, "max_tokens": 1}).outcome()


@contextlib.contextmanager
def only_worker(cluster, victim):
    """A new frontend's address. It hears of the other workers only after the block."""
    others = [worker for worker in cluster.workers if worker is not victim and worker.running]
    try:
        for worker in others:
            worker.freeze()
        yield cluster.add_frontend().url
    finally:
        for worker in others:
            worker.thaw()


@pytest.fixture(scope="module", autouse=True)
def _close_added_frontends(vllm_cluster):
    count = len(vllm_cluster.frontends)
    yield
    while len(vllm_cluster.frontends) > count:
        vllm_cluster.frontends.pop().close()


def open_streams(pool, url, names):
    """Each is under way, and none has ended."""
    streams = {}
    for name in names:
        streams[name] = Stream(pool, url, REQUESTS[name])
        if "json" in name:
            # The others must not run ahead while a grammar compiles.
            streams[name].wait_for_chunks(1)
    for stream in streams.values():
        stream.wait_for_chunks(12)
    return streams


def assert_unfinished(streams):
    for name, stream in streams.items():
        assert not stream.reading.done(), (name, stream.reading.exception())


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def engine_and_children(worker):
    children = psutil.Process(worker.pid).children(recursive=True)
    [engine] = [child for child in children if "EngineCore" in " ".join(child.cmdline())]
    return engine, children


def cached_tokens(url, messages):
    body = {"model": "smol", "messages": messages, "max_tokens": 1}
    reply = httpx.post(f"{url}/v1/chat/completions", json=body, timeout=300, trust_env=False)
    return reply.raise_for_status().json()["usage"]["prompt_tokens_details"]["cached_tokens"]


# It is here, and before any fault, to use these engines rather than start more.
def test_second_turns_through_another_frontend_find_the_first_turns_cached(vllm_cluster, victims):
    first, second = vllm_cluster.add_frontend().url, vllm_cluster.add_frontend().url
    # Each fills a block of 128 tokens, which is what vLLM has on a CPU.
    chats = [[{"role": "user", "content": f"Story {number}:" + " word" * 110}] for number in range(7)]
    assert max(cached_tokens(first, chat) for chat in chats) < 64
    more = [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": "Go on."}]
    # Taking the three workers in turn cannot fit this order, and luck would once in 2,000 runs.
    cached = [cached_tokens(second, chats[number] + more) for number in (0, 3, 1, 4, 2, 5, 6)]
    assert min(cached) >= 128, cached


@pytest.fixture(scope="module")
def killed(vllm_cluster, victims, pool):
    victim = victims[0]
    _, children = engine_and_children(victim)
    with only_worker(vllm_cluster, victim) as url:
        streams = open_streams(pool, url, REQUESTS)
        victim.kill()
        # Before anything can tidy up in the reaper's place.
        wait_until(lambda: all(map(has_ended, children)), "a killed worker's children to end", timeout=20)
        assert_unfinished(streams)
    for stream in streams.values():
        stream.reading.exception()
    return streams


@pytest.mark.parametrize("name", [name for name in REQUESTS if name != "json"])
def test_a_killed_worker_leaves_no_process_and_changes_neither_text_nor_usage(killed, undisturbed, name):
    assert killed[name].outcome() == undisturbed[name].outcome()
    assert killed[name].logprobs() == pytest.approx(undisturbed[name].logprobs(), abs=1e-3)


def test_a_sampled_json_answer_killed_in_the_middle_still_validates(killed):
    outcome = killed["json"].outcome()
    jsonschema.validate(json.loads(outcome["texts"][0]), SCHEMA)
    assert (outcome["finishes"], outcome["usage"]["completion_tokens"]) == (["stop"], len(outcome["ids"][0]))


def test_a_seeded_prompt_read_in_several_steps_gets_the_same_answer(vllm_cluster, victims, pool):
    fields = {**REQUESTS["seeded"], "prompt": list(range(5000, 5080)), "max_tokens": 6}
    with only_worker(vllm_cluster, victims[1]) as url:
        in_parts = Stream(pool, url, fields).outcome()
    with only_worker(vllm_cluster, vllm_cluster.worker) as url:
        assert Stream(pool, url, fields).outcome() == in_parts


def test_a_frozen_engine_makes_its_worker_hand_back_and_exit(vllm_cluster, victims, undisturbed, pool):
    victim = victims[1]
    engine, children = engine_and_children(victim)
    with only_worker(vllm_cluster, victim) as url:
        streams = open_streams(pool, url, ["greedy", "penalties"])
        engine.suspend()
        assert_unfinished(streams)
    assert victim.wait() == 1
    assert "made no progress for 10 s; see --stall-seconds): handing back 2 requests" in victim.log
    wait_until(lambda: all(map(has_ended, children)), "the worker's children to end", timeout=20)
    for name, stream in streams.items():
        assert stream.outcome() == undisturbed[name].outcome()
