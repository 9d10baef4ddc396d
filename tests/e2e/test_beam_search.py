"""Beam search on the simulator, whose runners-up are the next token ids, each with 1 less of logprob."""

import json
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest

from tests.support import tool_model
from tests.support.keys import bearer, entry, secret_of
from tests.support.openai_replies import CHAT, COMPLETIONS, body_for, both_ways, fold, post, refusal, whole
from tests.support.pictures import chat_turn, picture
from tests.support.processes import DEADLINE_SECONDS
from tests.support.scrapes import Scrape, wait_for_total
from tests.support.stage import failovers, wait_until_joined
from tests.support.traffic import Request, answers, send

EOS = 2
GENERATED = "tokenbus_worker_generated_tokens_total"
ENDLESS = {"prompt": [1000], "max_tokens": 90_000, "n": 3, "use_beam_search": True}
KEYS = {
    "free": {},
    "leaver": {},
    "single": {"max_concurrent": 1},
    "budget": {"tokens_per_day": 1000},
    "rate": {"tokens_per_minute": 40},
}
on_both_routes = pytest.mark.parametrize("path", [CHAT, COMPLETIONS])


def beams(path, text="Hi", **fields):
    return body_for(path, text, **{"use_beam_search": True, "n": 3, "max_tokens": 6, **fields})


def ids_of(reply):
    return [choice.token_ids for choice in reply.choices]


@pytest.fixture(scope="module")
def site(module_cluster):
    """Keys, logs, and two workers."""
    site, folder = module_cluster, module_cluster.folder
    (folder / "keys.toml").write_text("".join(entry(name, **limits) for name, limits in KEYS.items()))
    (folder / "template.json").write_text(json.dumps({"top_p": 0.5, "allowed_token_ids": [7]}))
    for _ in range(2):
        site.add_worker("--sim-step-ms", 1, "--max-model-len", 100_000, wait=False)
    options = ["--api-keys", folder / "keys.toml", "--usage-log", folder / "usage.jsonl"]
    options += ["--enable-log-outputs", "--request-template", folder / "template.json"]
    site.add_frontend(*options, "--request-memory-bytes", 2**21)
    for worker in site.workers:
        wait_until_joined(site.frontend, worker)
    site.wait_for_model(key=secret_of("free"))
    return site


def complete(site, key, body):
    url = site.url + COMPLETIONS
    return httpx.post(url, json={"model": "smol", **body}, headers=bearer(key), timeout=DEADLINE_SECONDS)


def record_of(site, **fields):
    def find():
        records = map(json.loads, (site.folder / "usage.jsonl").read_text().splitlines())
        return next((each for each in records if fields.items() <= each.items()), None)

    return site.frontend.wait_until(find, "the usage record")


def generated(workers):
    return [Scrape(worker).total(GENERATED) for worker in workers]


def wait_until_idle(site):
    for gauge in ("tokenbus_running_requests", "tokenbus_queued_requests"):
        wait_for_total(site.frontend, gauge, 0)
    for worker in site.workers:
        wait_for_total(worker, "tokenbus_worker_running_jobs", 0)


@on_both_routes
def test_beams_differ_come_best_first_and_are_the_same_streamed(sim_cluster, path):
    reply = both_ways(sim_cluster, path, beams(path, return_token_ids=True))
    greedy = fold([whole(sim_cluster, path, body_for(path, "Hi", max_tokens=6, return_token_ids=True))])
    [best], (first, *others) = ids_of(greedy), ids_of(reply)
    assert first == best and others[0] != others[1]
    assert [sum(other) - sum(best) for other in others] == [1, 1]
    assert {choice.finish for choice in reply.choices} == {("length", None)}
    assert reply.usage["prompt_tokens"] == greedy.usage["prompt_tokens"]
    assert reply.usage["completion_tokens"] == 3 * 6


@on_both_routes
def test_a_beam_ends_at_eos_and_usage_counts_only_the_beams_returned(sim_cluster, path):
    body = beams(path, "[[[Good day]]]", max_tokens=40, return_token_ids=True)
    reply = both_ways(sim_cluster, path, body)
    assert (reply.choices[0].text, reply.choices[0].finish) == ("Good day", ("stop", None))
    assert [(len(ids), ids[-1]) for ids in ids_of(reply)] == [(3, EOS)] * 3
    assert reply.usage["completion_tokens"] == 9
    ignoring = fold([whole(sim_cluster, path, body | {"ignore_eos": True})])
    assert [len(ids) for ids in ids_of(ignoring)] == [40] * 3


def test_a_large_length_penalty_favours_long_beams(sim_cluster):
    def lengths(length_penalty):
        body = beams(COMPLETIONS, "[[[Hi]]]", max_tokens=30, length_penalty=length_penalty)
        reply = fold([whole(sim_cluster, COMPLETIONS, body | {"return_token_ids": True})])
        return [len(ids) for ids in ids_of(reply)]

    assert (lengths(1), lengths(10)) == ([2] * 3, [30] * 3)


@pytest.mark.parametrize("alternatives", [0, 2, 9])
def test_logprobs_are_each_beams_own_with_the_alternatives_asked_for(sim_cluster, alternatives):
    reply = both_ways(sim_cluster, CHAT, beams(CHAT, logprobs=True, top_logprobs=alternatives))
    totals = []
    for choice in reply.choices:
        entries = choice.logprobs["content"]
        assert b"".join(bytes(each["bytes"]) for each in entries).decode() == choice.text
        assert {len(each["top_logprobs"]) for each in entries} == {alternatives}
        totals.append(sum(each["logprob"] for each in entries))
    assert totals == pytest.approx([totals[0], totals[0] - 1, totals[0] - 1])


def test_each_prompt_has_its_own_search_and_every_beam_its_echo(sim_cluster):
    prompts = ["[[[Yes]]]", "Snow is cold"]
    fields = {"echo": True, "logprobs": 1, "n": 2}
    together = both_ways(sim_cluster, COMPLETIONS, beams(COMPLETIONS, prompts, **fields))
    apart = [fold([whole(sim_cluster, COMPLETIONS, beams(COMPLETIONS, each, **fields))]) for each in prompts]
    assert together.choices == apart[0].choices + apart[1].choices
    for choice in together.choices[2:]:
        assert choice.text.startswith("Snow is cold")
        assert [each is None for each in choice.logprobs["token_logprobs"]] == [True] + [False] * 8


def test_a_stop_token_ends_a_beam_and_a_stop_string_cuts_one(sim_cluster):
    body = beams(COMPLETIONS, "[[[one two three]]]", n=1, return_token_ids=True)
    [ids] = ids_of(fold([whole(sim_cluster, COMPLETIONS, body)]))
    for stop, reason in (({"stop_token_ids": [ids[1]]}, ids[1]), ({"stop": " two"}, " two")):
        [choice] = both_ways(sim_cluster, COMPLETIONS, body | stop).choices
        assert (choice.text, choice.finish) == ("one", ("stop", reason))


def test_no_tokens_are_searched_for_when_none_are_wanted(sim_cluster):
    reply = both_ways(sim_cluster, COMPLETIONS, beams(COMPLETIONS, max_tokens=0, echo=True))
    assert [choice.text for choice in reply.choices] == ["Hi"] * 3


def test_a_beams_reasoning_and_calls_are_split_off(agent_cluster):
    script = tool_model.script("<think>Hm</think>" + tool_model.call(city="Oslo"))
    tools = [{"type": "function", "function": {"name": "weather", "strict": True}}]
    body = beams(CHAT, script, model="agent", tools=tools, n=1, max_tokens=60)
    [choice] = both_ways(agent_cluster, CHAT, body).choices
    assert (choice.reasoning, choice.calls[0][0], choice.finish[0]) == ("Hm", "weather", "tool_calls")
    forced = refusal(post(agent_cluster, CHAT, body | {"tool_choice": "required"}))
    assert forced["param"] == "tool_choice"


def test_beams_end_with_the_context_that_an_image_leaves(cluster):
    site = cluster()
    site.add_worker(
        "--sim-step-ms", 0, "--sim-abilities", "generate", "images", "--max-model-len", 400, wait=False
    )
    site.add_frontend()
    site.wait_for_model()
    body = {"model": "smol", "messages": [chat_turn("What is this?", picture("red"))]}
    plain = whole(site, CHAT, body)["usage"]
    reply = both_ways(site, CHAT, body | {"use_beam_search": True, "n": 2})
    assert plain["total_tokens"] == 400
    assert reply.usage["completion_tokens"] == 2 * plain["completion_tokens"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("n", 11),
        ("length_penalty", 11),
        ("length_penalty", "long"),
        ("best_of", 5),
        ("suffix", "end"),
        ("top_p", 0.9),
        ("top_k", 5),
        ("min_p", 0.1),
        ("min_tokens", 2),
        ("presence_penalty", 1),
        ("frequency_penalty", 1),
        ("repetition_penalty", 1.1),
        ("logit_bias", {"5": 1}),
        ("allowed_token_ids", [5]),
        ("bad_words", ["no"]),
        ("logprob_token_ids", [5]),
        ("response_format", {"type": "json_object"}),
        ("structured_outputs", {"regex": "a+"}),
    ],
)
def test_what_a_search_cannot_heed_is_refused_by_name(sim_cluster, field, value):
    body = beams(COMPLETIONS, logprobs=1, **{field: value})
    assert refusal(post(sim_cluster, COMPLETIONS, body))["param"] == field


def test_values_that_change_nothing_pass_at_the_greatest_width(sim_cluster):
    neutral = {"top_p": 1, "top_k": -1, "presence_penalty": 0, "logit_bias": {}, "best_of": 1, "seed": 3}
    assert len(whole(sim_cluster, COMPLETIONS, beams(COMPLETIONS, n=10, **neutral))["choices"]) == 10


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/responses", {"input": "Hi", "use_beam_search": True}),
        ("/inference/v1/generate", {"token_ids": [5], "sampling_params": {"use_beam_search": True}}),
    ],
)
def test_other_routes_refuse_it(sim_cluster, path, body):
    assert "use_beam_search" in refusal(post(sim_cluster, path, {"model": "smol", **body}))["message"]


def test_a_search_stays_on_one_worker_and_is_logged_and_recorded_once(site):
    before = generated(site.workers)
    reply = complete(site, "free", beams(COMPLETIONS, "Snow " * 200, max_tokens=20)).json()
    wait_until_idle(site)
    made = [after - earlier for after, earlier in zip(generated(site.workers), before, strict=True)]
    assert sorted(made) == [0, 1 + 19 * 3]
    record = record_of(site, response_id=reply["id"])
    assert (record["outcome"], record["completion_tokens"]) == ("completed", 60)
    assert record["prompt_tokens"] == reply["usage"]["prompt_tokens"]
    lines = [line for line in site.frontend.log.splitlines() if f"Generated response {reply['id']}" in line]
    assert len(lines) == 3
    assert all(any(repr(choice["text"]) in line for line in lines) for choice in reply["choices"])


def test_a_request_templates_sampling_does_not_reach_a_search(site, sim_cluster):
    body = beams(COMPLETIONS)
    assert complete(site, "free", body).json()["choices"] == whole(sim_cluster, COMPLETIONS, body)["choices"]


def test_a_key_with_one_slot_gets_the_same_beams(site):
    free, single = (complete(site, key, beams(COMPLETIONS)).json() for key in ("free", "single"))
    assert free["choices"] == single["choices"]


def test_a_client_that_leaves_ends_the_search_and_pays_for_it(site):
    before = sum(generated(site.workers))
    with closing(HTTPConnection(site.url.removeprefix("http://"))) as connection:
        connection.request("POST", COMPLETIONS, json.dumps({"model": "smol", **ENDLESS}), bearer("leaver"))
        site.frontend.wait_until(lambda: sum(generated(site.workers)) > before + 30, "some steps")
        assert Scrape(site.frontend).total("tokenbus_queued_requests") == 0
    record = record_of(site, key="leaver")
    wait_until_idle(site)
    assert (record["outcome"], record["prompt_tokens"]) == ("aborted", 1)
    assert record["completion_tokens"] == pytest.approx(sum(generated(site.workers)) - before, abs=3)


def test_a_search_that_overruns_a_budget_is_cut_off(site):
    assert refusal(complete(site, "budget", ENDLESS), 429)["code"] == "insufficient_quota"
    assert record_of(site, key="budget")["completion_tokens"] > 1000
    wait_until_idle(site)


def test_the_rate_limit_counts_the_tokens_searched(site):
    # Short beams win, but it takes hundreds of steps to rule the long ones out.
    body = beams(COMPLETIONS, "[[[Hi]]]", max_tokens=1000, length_penalty=1)
    usage = complete(site, "rate", body).json()["usage"]
    assert usage["total_tokens"] < 20
    assert complete(site, "rate", {"prompt": [5], "max_tokens": 1}).status_code == 429


def test_a_search_that_outgrows_its_memory_is_cut_off(site):
    error = refusal(complete(site, "free", ENDLESS | {"n": 10, "logprobs": 20}), 413)
    assert "--request-memory-bytes" in error["message"]
    wait_until_idle(site)


def test_beams_are_unchanged_when_their_worker_is_killed(cluster):
    site = cluster()
    options = ("--sim-cache-tokens", 0, "--sim-step-ms")
    victim = site.add_worker(*options, 500, wait=False)
    frontend = site.add_frontend("--wait-seconds", DEADLINE_SECONDS)
    site.wait_for_model()
    body = beams(COMPLETIONS, max_tokens=300, logprobs=2, stream_options={"include_usage": True})
    requests = [Request(COMPLETIONS, body | {"stream": stream}) for stream in (False, True)]
    exchanges = send(frontend.url, requests)
    victim.wait_until(lambda: generated([victim]) >= [20], "some steps")
    victim.kill()
    spare = site.add_worker(*options, 0)
    disturbed = answers(exchanges)

    assert generated([spare]) < [2 * (1 + 299 * 3)]
    assert disturbed == answers(send(frontend.url, requests))
    positions = failovers(frontend.log, "is gone")
    assert len(positions) == 2 and min(positions.values()) >= 1
