"""A short `make chaos`, and proof that its checks can fail."""

import random
from dataclasses import replace

import httpx
import pytest

from bench.chaos.cases import ROUTES, make_cases
from bench.chaos.idle import Idle
from bench.chaos.media_cases import make_media_cases
from bench.chaos.processes import Processes
from bench.chaos.report import Report
from bench.chaos.run import Plan, run_chaos
from bench.chaos.site import Level, Strike
from bench.chaos.traffic import Outcome
from bench.chaos.transcript import judge, transcribe
from bench.chaos.work import Work
from tests.support.every_route import OTHER_SPEAKERS, SPEAKERS, TEXT_PATHS, speaker_for

CASES = make_cases(random.Random(1), variants=1)
LEVEL = Level(processes=2, mebibytes=100, sockets=6)
IDLE = Idle({"frontends": LEVEL, "workers": LEVEL}, open_requests=0)
OUTCOME = Outcome("same", "", "plain", b"id", started=0, ended=2, pause=1)
PASSED = Report(
    [OUTCOME],
    [Strike("kill", 1, [b"id"]), Strike("cut", 1, [], hits_all=True)],
    IDLE,
    IDLE,
    Work(takeovers={"resp": 1, "batch": 1}),
    seconds_to_free=4,
)


async def test_no_request_is_lost_or_changed_by_random_faults(cluster):
    plan = Plan(requests=300, clients=32, workers=2, rounds=1, variants=1)
    site = Processes(cluster(jetstream=True), plan.workers, random.Random(plan.seed))
    report = await run_chaos(site, plan)
    assert not report.problems(), str(report)
    assert len(report.outcomes) >= plan.requests
    assert report.work.lines >= 10_000


def test_the_mix_has_every_route_that_generates_text():
    assert all(speaker_for(path) in [SPEAKERS[each] for each in ROUTES] for path in TEXT_PATHS)


def test_the_mix_has_embeddings_speech_and_images_whose_replies_depend_on_them(agent_cluster):
    def reply(case):
        headers = {"content-type": case.media_type}
        response = httpx.post(agent_cluster.url + case.path, content=case.body, headers=headers, timeout=120)
        assert response.status_code == 200, response.text
        return response.content

    ones, others = (make_media_cases(random.Random(seed), variants=1) for seed in (1, 2))
    assert {case.path for case in ones} > set(OTHER_SPEAKERS)
    for one, other in zip(ones, others, strict=True):
        assert judge(transcribe(reply(one)), reply(other))[0] == "differed", one.path


def test_the_mix_draws_each_feature_from_the_model(agent_cluster):
    with httpx.Client(base_url=agent_cluster.url, timeout=120) as client:
        replies = "".join(client.post(case.path, content=case.body).text for case in CASES)
    features = ['"reasoning_content"', '"tool_calls":[', '"tool_use"', '"STOP_SEQUENCE"', '"logprob":', "🦜"]
    assert [each for each in [*features, '"choices":[{"index":2'] if each not in replies] == []


@pytest.mark.parametrize("path", ROUTES)
def test_a_dropped_or_repeated_token_or_a_cut_stream_is_noticed(agent_cluster, path):
    case = next(case for case in CASES if case.path == path and case.stream)
    first, second = (httpx.post(agent_cluster.url + path, content=case.body, timeout=120) for _ in range(2))
    assert (first.status_code, second.status_code) == (200, 200)
    expected = transcribe(second.content)
    separator = b"\n" if path.startswith("/api/") else b"\n\n"
    events = second.content.removesuffix(separator).split(separator)
    middle = len(events) // 2

    def verdict(events, **how):
        return judge(expected, separator.join(events) + separator, **how)[0]

    dropped, repeated = events[:middle] + events[middle + 1 :], events[: middle + 1] + events[middle:]
    assert verdict(events) == "same"
    assert verdict(dropped) != "same"
    assert verdict(repeated) == verdict(repeated[:-1], is_whole=False) == "differed"
    assert verdict(events[:-1]) == "lost"
    assert verdict(events[:middle], is_whole=False) == "same"


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (b'"id":"a"', b'"id":"b"', "same"),
        (b'"created":1', b'"created":2', "same"),
        (b"one two", b"one one two", "differed"),
        (b'"id":7', b'"id":8', "differed"),
        (b"-0.5", b"-0.6", "differed"),
        (b'"prompt_tokens":31', b'"prompt_tokens":131', "differed"),
        (b'"error":null', b'"error":{}', "lost"),
    ],
)
def test_only_ids_and_times_may_vary(old, new, verdict):
    body = b'{"id":"a","created":1,"error":null,"text":"one two","top":{"id":7,"p":-0.5},"prompt_tokens":31}'
    assert judge(transcribe(body), body.replace(old, new))[0] == verdict


def changed(role, **figures):
    return replace(IDLE, levels=IDLE.levels | {role: replace(LEVEL, **figures)})


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"outcomes": [replace(OUTCOME, verdict="lost")]}, "1 lost"),
        ({"outcomes": [replace(OUTCOME, verdict="differed")]}, "1 differed"),
        ({"strikes": [Strike("kill", 1, [])]}, "interrupted no request"),
        ({"after": changed("frontends", mebibytes=111)}, "memory"),
        ({"after": changed("workers", sockets=7)}, "sockets"),
        ({"after": changed("workers", processes=1)}, "1 of 2 workers"),
        ({"after": replace(IDLE, open_requests=1)}, "still hold requests"),
        ({"work": Work(problems=["a line is missing"])}, "a line is missing"),
        ({"work": Work(takeovers={"batch": 0})}, "no batch was taken over"),
        ({"seconds_to_free": None}, "killed frontend"),
    ],
)
def test_each_broken_promise_fails_the_run(change, problem):
    [found] = replace(PASSED, **change).problems()
    assert problem in found
