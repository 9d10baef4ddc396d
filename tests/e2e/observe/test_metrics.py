"""The metrics of real frontends and workers."""

import json

import httpx
import psutil
import pytest

from tests.support.scrapes import (
    ALERTS,
    DASHBOARD,
    MANUAL,
    Scrape,
    metrics_named_in,
    promtool,
    wait_for_total,
)
from tests.support.traffic import Exchange, chat, completion, objects_in, send

ENDLESS = 8000


def usage_of(frontend, request):
    return objects_in(Exchange(frontend.url, request).finish().text)[-1]["usage"]


def test_tokens_are_counted_as_clients_saw_them_under_the_models_first_name(fleet, start_frontend):
    frontend = start_frontend()
    generated_before = Scrape(fleet.worker).total("tokenbus_worker_generated_tokens_total")
    text = "Counted " * 200 + "[[[<think>Hm, well</think>Yes]]]"
    usages = [usage_of(frontend, chat(text, model=name)) for name in ("agent", "m")]

    scrape = Scrape(frontend)
    expected = {
        "prompt": sum(each["prompt_tokens"] for each in usages),
        "cached": sum(each["prompt_tokens_details"]["cached_tokens"] for each in usages),
        "completion": sum(each["completion_tokens"] for each in usages),
        "reasoning": sum(each["completion_tokens_details"]["reasoning_tokens"] for each in usages),
    }
    assert all(expected.values())
    assert {k: scrape.total("tokenbus_tokens_total", model="agent", kind=k) for k in expected} == expected
    labels = {"route": "/v1/chat/completions", "model": "agent", "status": "200", "outcome": "completed"}
    assert scrape.total("tokenbus_requests_total", **labels) == 2
    assert scrape.total("tokenbus_cache_hits_total") == 1
    assert "m" not in scrape.label_values()
    generated = Scrape(fleet.worker).total("tokenbus_worker_generated_tokens_total") - generated_before
    assert generated == expected["completion"]


def test_first_token_and_gaps_add_up_to_nearly_the_duration(start_frontend):
    frontend = start_frontend()
    usage_of(frontend, completion(41))
    scrape = Scrape(frontend)
    first, gap, whole = (
        scrape.total(f"tokenbus_{name}_seconds_sum")
        for name in ("time_to_first_token", "time_between_tokens", "request_duration")
    )
    assert 0 < first < first + 40 * gap <= whole
    assert scrape.total("tokenbus_time_between_tokens_seconds_bucket", le="+Inf") == 1

    usage_of(frontend, completion(1))
    assert Scrape(frontend).total("tokenbus_time_between_tokens_seconds_count") == 1


def test_clients_cannot_add_series(start_frontend):
    frontend = start_frontend()

    def series_after_nonsense(word):
        with httpx.Client(base_url=frontend.url) as client:
            client.post("/v1/completions", json={"model": word, "prompt": "x"})
            client.post("/v1/completions", json={"model": "agent", "prompt": "x", "top_p": word})
            client.get(f"/{word}")
            client.get(f"/v1/models/{word}")
            client.request({"first": "PATCH", "second": "PUT"}[word], "/v1/completions")
        scrape = Scrape(frontend)
        assert word not in scrape.label_values()
        return len(scrape.samples)

    assert series_after_nonsense("first") == series_after_nonsense("second")
    assert Scrape(frontend).total("tokenbus_refusals_total", model="", cause="model_not_found") == 4


def test_gauges_follow_the_queue_and_a_full_one_counts_as_a_refusal(fleet, start_frontend):
    frontend = start_frontend("--max-queue", 2, "--wait-seconds", 600)
    running = send(frontend.url, [completion(ENDLESS)] * 4)
    wait_for_total(frontend, "tokenbus_running_requests", 4, model="agent")
    queued = send(frontend.url, [completion(2)] * 2)
    wait_for_total(frontend, "tokenbus_queued_requests", 2, model="agent")
    wait_for_total(fleet.worker, "tokenbus_worker_running_jobs", 4, model="agent")
    assert Exchange(frontend.url, completion(2)).finish().response.status_code == 503

    for exchange in running:
        exchange.hang_up()
    assert all(exchange.answer() for exchange in queued)
    wait_for_total(frontend, "tokenbus_requests_total", 4, outcome="aborted")
    scrape = Scrape(frontend)
    assert scrape.total("tokenbus_refusals_total", model="agent", cause="overloaded") == 1
    assert scrape.total("tokenbus_queued_requests") == scrape.total("tokenbus_running_requests") == 0


def test_a_model_with_no_worker_shows_its_queue_and_a_lost_bus_shows(cluster):
    bus = cluster()
    frontend = bus.add_frontend("--expect-model", "agent", "--wait-seconds", 600)
    assert 'tokenbus_queued_requests{model="agent"} 0.0' in Scrape(frontend).text
    assert 'tokenbus_workers{model="agent"} 0.0' in Scrape(frontend).text
    send(frontend.url, [completion(1)] * 3)
    wait_for_total(frontend, "tokenbus_queued_requests", 3, model="agent")

    assert Scrape(frontend).total("tokenbus_bus_connected") == 1
    bus.stop_nats()
    wait_for_total(frontend, "tokenbus_bus_connected", 0)


def test_processes_add_up_and_counters_hold_while_one_is_frozen(start_frontend):
    frontend = start_frontend("--processes", 2)
    for _ in range(24):
        usage_of(frontend, completion(2))
    scrape = Scrape(frontend)
    promtool("check", "metrics", stdin=scrape.text)
    assert scrape.total("tokenbus_workers") == scrape.total("tokenbus_bus_connected") == 1
    assert scrape.total("tokenbus_capacity_jobs") == 4

    child = psutil.Process(frontend.pid).children()[0]
    child.suspend()
    frozen = Scrape(frontend)
    child.resume()
    assert [each.total("tokenbus_silent_processes") for each in (scrape, frozen)] == [0, 1]
    for each in (scrape, frozen):
        assert each.total("tokenbus_tokens_total", kind="completion") == 48
        assert each.total("tokenbus_request_duration_seconds_bucket", le="+Inf") == 24


def test_scrapes_are_well_formed_and_have_just_the_metrics_that_are_named(fleet, start_frontend):
    frontend = start_frontend("--processes", 2)
    usage_of(frontend, completion(2))
    scrapes = [Scrape(frontend), Scrape(fleet.worker)]
    for scrape in scrapes:
        promtool("check", "metrics", stdin=scrape.text)
    served = scrapes[0].names | scrapes[1].names
    named = metrics_named_in(DASHBOARD, ALERTS, MANUAL)
    assert {name for name in named if not name.startswith("vllm:")} - served == set()
    own = {name for name in served if name.startswith("tokenbus_")}
    parts = ("_bucket", "_count", "_sum")
    assert {name for name in own if not name.endswith(parts)} - metrics_named_in(MANUAL) == set()


@pytest.mark.vllm
def test_a_worker_serves_the_metrics_of_vllm_that_are_named(vllm_cluster):
    worker = vllm_cluster.worker
    before = Scrape(worker).total("vllm:generation_tokens_total")
    usage_of(vllm_cluster.frontend, completion(5, model="smol", ignore_eos=True))
    worker.wait_until(lambda: Scrape(worker).total("vllm:generation_tokens_total") >= before + 5, "tokens")

    named = {name for name in metrics_named_in(DASHBOARD, ALERTS, MANUAL) if name.startswith("vllm:")}
    assert named
    assert named - Scrape(worker).names == set()
    assert Scrape(worker).total("tokenbus_worker_jobs_total", outcome="finished") > 0


@pytest.mark.vllm
def test_vllm_logs_json_too_from_each_of_its_processes(vllm_cluster):
    lines = vllm_cluster.worker.log.splitlines()
    records = [json.loads(line) for line in lines if line.startswith('{"time"')]
    assert len({record["pid"] for record in records if record["logger"].startswith("vllm.")}) >= 2
    assert not [line for line in lines if " INFO " in line and not line.startswith("{")]


def test_counts_and_ollamas_spellings_are_labelled_with_their_model(start_frontend):
    frontend = start_frontend("--expect-model", "absent", "--wait-seconds", 0)
    with httpx.Client(base_url=frontend.url) as client:
        client.post("/tokenize", json={"model": "m", "prompt": "x"})
        client.post("/tokenize", json={"model": "absent", "prompt": "x"})
        client.post("/api/generate", json={"model": "absent:latest", "prompt": "x"})
    scrape = Scrape(frontend)
    assert scrape.total("tokenbus_requests_total", model="agent", route="/tokenize", status="200") == 1
    assert scrape.total("tokenbus_refusals_total", model="absent", cause="no_worker") == 2
