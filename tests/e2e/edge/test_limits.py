import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.audio import as_form, tone
from tests.support.cluster import Cluster
from tests.support.keys import bearer, secret_of
from tests.support.processes import wait_until
from tests.support.scrapes import Scrape


@pytest.fixture
def complete(site, http):
    def post(name, frontend=0, **fields):
        url = f"{site.frontends[frontend].url}/v1/completions"
        return http.post(url, headers=bearer(name), json={"prompt": [1], **fields})

    return post


@pytest.fixture
def stream(site, http):
    def post(name, frontend=0, **fields):
        body = {"prompt": [1], "max_tokens": 8000, "stream": True, **fields}
        return http.stream(
            "POST", f"{site.frontends[frontend].url}/v1/completions", headers=bearer(name), json=body
        )

    return post


def test_a_burst_at_two_frontends_shares_one_allowance(complete):
    started = time.monotonic()
    with ThreadPoolExecutor(40) as threads:
        replies = list(threads.map(lambda number: complete("requests", number % 2), range(40)))
    refilled = (time.monotonic() - started) * 12 / 60
    refusals = [reply for reply in replies if reply.status_code != 200]
    assert 12 <= 40 - len(refusals) <= 15 + refilled
    assert {(each.status_code, each.json()["error"]["type"]) for each in refusals} == {
        (429, "rate_limit_error")
    }
    assert all(1 <= int(each.headers["retry-after"]) <= 20 for each in refusals)
    assert complete("a").status_code == 200


def test_look_ups_are_free_and_other_posts_count(site, http):
    for _ in range(3):
        assert http.get(f"{site.url}/v1/models", headers=bearer("once")).status_code == 200
    posts = [
        http.post(f"{site.url}/tokenize", headers=bearer("once"), json={"prompt": "a"}) for _ in range(2)
    ]
    assert [each.status_code for each in posts] == [200, 429]


def test_every_prompt_and_choice_is_charged_and_what_was_held_in_vain_comes_back(complete):
    short = complete("tokens", prompt="[[[Hi]]]", max_tokens=100).json()["usage"]["total_tokens"]
    assert short < 15
    started = time.monotonic()
    batch = complete("tokens", prompt=[[1] * 10, [2] * 10], n=4, max_tokens=10)
    assert batch.json()["usage"]["total_tokens"] == 100
    refusal = complete("tokens", prompt=[1] * 118)
    assert "120 tokens per minute" in refusal.text
    # It needs the whole allowance, which comes back at two tokens a second.
    assert 50 - (time.monotonic() - started) <= int(refusal.headers["retry-after"]) <= 51 + short / 2


def test_audio_is_charged_by_the_tokens_that_the_worker_counted(site, http):
    url, form = f"{site.url}/v1/audio/transcriptions", as_form({"file": tone(30)})
    assert http.post(url, headers=bearer("speech"), **form).json()["usage"]["input_tokens"] == 3000
    assert "600 tokens per minute" in http.post(url, headers=bearer("speech"), **form).text


def test_a_long_stream_is_charged_while_it_runs(complete, stream):
    with stream("stream") as reply:
        lines = reply.iter_lines()
        for _ in range(2 * 900):
            next(lines)
        assert complete("stream", 1).status_code == 429


def test_a_client_that_hangs_up_pays_for_what_was_generated(complete, stream):
    with stream("hang-up", n=8) as reply:
        for _ in zip(range(2 * 900), reply.iter_lines(), strict=False):
            pass
    assert int(complete("hang-up").headers["retry-after"]) > 60
    wait_until(lambda: complete("hang-up", 1).status_code == 429)


def test_a_step_that_runs_far_past_a_stop_string_costs_what_usage_reports(site, http):
    with Cluster(site.folder / "hasty") as hasty:
        hasty.add_worker("--sim-tokens-per-step", 500, wait=False)
        hasty.add_frontend("--api-keys", site.keys)
        hasty.wait_for_model("smol", key=secret_of("a"))
        body = {"model": "smol", "prompt": [1], "max_tokens": 500, "stop": " "}
        for _ in range(4):
            reply = http.post(f"{hasty.url}/v1/completions", headers=bearer("stop"), json=body)
            assert reply.raise_for_status().json()["usage"]["total_tokens"] < 10


def test_what_the_server_refuses_is_not_charged(complete):
    assert [complete("refused", 1, model="absent").status_code for _ in range(3)] == [503] * 3
    assert complete("refused", 1, max_tokens=19).status_code == 200
    assert [complete("refused", 1, max_tokens=29).status_code for _ in range(3)] == [429] * 3
    assert complete("refused", 1).status_code == 200


def test_open_streams_count_on_both_frontends_until_they_end(complete, stream):
    with contextlib.ExitStack() as streams:
        for frontend in (0, 1):
            assert streams.enter_context(stream("concurrent", frontend)).status_code == 200
        for frontend in (0, 1):
            refusal = wait_until(
                lambda at=frontend: complete("concurrent", at).json().get("error"), timeout=10
            )
            assert refusal["code"] == "concurrency_limit_exceeded"
    wait_until(lambda: complete("concurrent", 1).status_code == 200, timeout=10)


def test_the_processes_of_a_new_frontend_know_what_was_spent_before_they_began(site, http, complete):
    assert complete("restart", prompt=[1] * 100).status_code == 200
    with Cluster(site.folder / "later", nats=False) as later:
        later.nats_url = site.nats_url
        later.add_frontend("--api-keys", site.keys, "--processes", 2)
        for _ in range(6):
            body = {"model": "smol", "prompt": [1], "max_tokens": 1}
            refusal = http.post(f"{later.url}/v1/completions", headers=bearer("restart"), json=body)
            assert refusal.status_code == 429


def test_a_count_whose_client_has_left_frees_its_slot(site, http):
    with Cluster(site.folder / "patient", nats=False) as patient:
        patient.nats_url = site.nats_url
        patient.add_frontend("--api-keys", site.keys, "--expect-model", "absent", "--wait-seconds", 600)
        url, key = f"{patient.url}/tokenize", bearer("single")
        # The longer body makes the server pause its reading.
        for prompt in ("a", "a" * 100_000):
            with pytest.raises(httpx.ReadTimeout):
                http.post(url, headers=key, json={"model": "absent", "prompt": prompt}, timeout=1)
            short = {"model": "smol", "prompt": "a"}
            wait_until(lambda body=short: http.post(url, headers=key, json=body).is_success, timeout=10)
        assert Scrape(patient.frontend).total("tokenbus_requests_total", outcome="aborted") == 2
