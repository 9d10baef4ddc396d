"""Adapters belong to the fleet, and are models like any other."""

import json
import shutil

import httpx
import pytest

from tests.support.adapters import write_adapter
from tests.support.cluster import listed_models
from tests.support.control import complete, control, error_of, load, text_of
from tests.support.every_route import SPEAKERS, body_for
from tests.support.keys import bearer, entry
from tests.support.processes import wait_until
from tests.support.scrapes import Scrape, wait_for_total
from tests.support.streams import Stream

LORA = ("--enable-lora", "--max-loras", 2, "--sim-step-ms", 5)


@pytest.fixture(scope="module")
def fleet(module_cluster):
    cluster = module_cluster
    own = write_adapter(cluster.folder / "own", 0)
    for spelling in (f"own={own}", json.dumps({"name": "own", "path": own, "base_model_name": "smol"})):
        cluster.add_worker(*LORA, "--lora-modules", spelling, wait=False)
    cluster.add_frontend("--enable-control", "--usage-log", cluster.folder / "usage", wait=False)
    cluster.add_frontend()
    for frontend in cluster.frontends:
        wait_for_total(frontend.wait_ready(), "tokenbus_workers", 2)
    cluster.wait_for_model("own")
    return cluster


def unload(frontend, name):
    return control(frontend, "/v1/unload_lora_adapter", lora_name=name)


def test_an_adapter_is_listed_after_its_base_which_stays_the_default(fleet):
    models = httpx.get(f"{fleet.url}/v1/models").json()["data"]
    assert [(each["id"], each["parent"]) for each in models] == [("smol", None), ("own", "smol")]
    assert control(fleet, "/tokenize", prompt="Hi").status_code == 200


@pytest.mark.parametrize("path", SPEAKERS)
def test_every_api_serves_an_adapter_and_counts_it_under_its_name(fleet, path):
    def tokens():
        return Scrape(fleet.frontend).total("tokenbus_requests_total", model="own", outcome="completed")

    limits = {"max_tokens": 4, "max_output_tokens": 4, "options": {"num_predict": 4}, "store": False}
    body = body_for(fleet.url, path, "Hi", False, model="own", **limits, sampling_params={"max_tokens": 4})
    before = tokens()
    id = httpx.post(fleet.url + path, json=body, timeout=60).raise_for_status().headers["x-request-id"]
    wait_until(lambda: id in (fleet.folder / "usage").read_text(), "the usage record")
    record = json.loads((fleet.folder / "usage").read_text().splitlines()[-1])
    assert (record["served_model"], tokens()) == ("own", before + 1)


def test_an_adapter_is_loaded_replaced_and_unloaded_for_every_frontend(fleet, tmp_path):
    other = fleet.frontends[1]
    assert len(load(fleet, "sql", write_adapter(tmp_path, 1)).json()["workers"]) == 2
    fleet.wait_for_model("sql")
    first = text_of(other, "sql")
    assert first not in (text_of(other), text_of(other, "own"))

    write_adapter(tmp_path, 2)
    assert "load_inplace" in error_of(load(fleet, "sql", tmp_path), 400)["message"]
    assert text_of(other, "sql") == first
    load(fleet, "sql", tmp_path, load_inplace=True).raise_for_status()
    assert text_of(fleet, "sql") != first

    unload(fleet, "sql").raise_for_status()
    assert complete(fleet, "sql").status_code == 404
    wait_until(lambda: "sql" not in listed_models(other.url), "the other frontend to drop it")
    assert error_of(unload(fleet, "sql"), 404)["param"] == "lora_name"


def test_a_request_that_waits_out_a_pause_gets_the_adapter_that_has_the_name_then(fleet, pool, tmp_path):
    load(fleet, "trained", write_adapter(tmp_path, 30)).raise_for_status()
    old = text_of(fleet, "trained")
    control(fleet, "/pause").raise_for_status()
    held = [pool.submit(text_of, fleet, "trained", use_beam_search=beams) for beams in (False, True)]
    wait_for_total(fleet.frontend, "tokenbus_queued_requests", 2)
    load(fleet, "trained", write_adapter(tmp_path, 31), load_inplace=True).raise_for_status()
    control(fleet, "/resume").raise_for_status()
    new = [text_of(fleet, "trained", use_beam_search=beams) for beams in (False, True)]
    assert [each.result() for each in held] == new
    assert new[0] != old


def test_the_cache_goes_by_an_adapters_content(fleet, tmp_path):
    def cached(model):
        reply = complete(fleet, model, prompt="So it goes. " * 50).json()
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    load(fleet, "cached", write_adapter(tmp_path, 3)).raise_for_status()
    wait_until(lambda: cached("smol"), "a hit")
    assert cached("cached") == 0
    wait_until(lambda: cached("cached"), "a hit")
    load(fleet, "cached", write_adapter(tmp_path, 4), load_inplace=True).raise_for_status()
    assert cached("cached") == 0


def test_requests_stay_with_the_worker_that_has_the_adapter_in_memory(fleet, tmp_path):
    def loads():
        return sum(Scrape(worker).total("tokenbus_worker_adapter_loads_total") for worker in fleet.workers)

    for seed in (10, 11, 12):
        load(fleet, f"warm-{seed}", write_adapter(tmp_path / str(seed), seed)).raise_for_status()
    before = loads()
    for turn in range(8):
        text_of(fleet, "warm-10", prompt=str(turn))
    assert loads() == before + 1


def test_a_bad_adapter_is_refused_with_its_cause_and_replaces_nothing(fleet, tmp_path):
    before = text_of(fleet, "own")
    cases = {
        "neither a folder": tmp_path / "missing",
        "must hold adapter_config.json": tmp_path,
        "--max-lora-rank": write_adapter(tmp_path / "wide", 0, rank=32),
    }
    for cause, path in cases.items():
        assert cause in error_of(load(fleet, "own", path, load_inplace=True), 400)["message"]
    good = write_adapter(tmp_path / "good", 0)
    for name in ("smol", "", "two\nlines", "line\n", "x" * 257):
        assert error_of(load(fleet, name, good), 400)["param"] == "lora_name"
    assert text_of(fleet, "own") == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--enable-lora", "--lora-modules", "sql"], "takes NAME=PATH"),
        (["--enable-lora", "--lora-modules", '{"name": "sql"}'], "path"),
        (["--lora-modules", "sql=/nowhere"], "needs --enable-lora"),
    ],
)
def test_a_worker_does_not_start_with_an_adapter_that_it_cannot_serve(cluster, options, cause):
    worker = cluster().add_worker(*options, wait=False)
    assert worker.wait() != 0
    assert cause in worker.log
    assert "Traceback" not in worker.log


def test_an_adapter_outlives_every_process_that_loaded_it_and_a_stream_keeps_it(cluster, pool, tmp_path):
    fleet = cluster()
    first = fleet.add_worker(*LORA, wait=False)
    fleet.add_frontend("--enable-control")
    fleet.wait_for_model()
    load(fleet, "sql", write_adapter(tmp_path, 1)).raise_for_status()
    whole = text_of(fleet, "sql", max_tokens=200)
    fleet.frontend.kill()
    frontend = fleet.add_frontend("--enable-control")
    stream = Stream(pool, frontend.url, {"model": "sql", "prompt": "Hello", "max_tokens": 200})
    stream.wait_for_chunks(3)

    first.kill()
    fleet.add_worker(*LORA)

    assert stream.outcome()["texts"] == [whole]
    stream = Stream(pool, frontend.url, {"model": "sql", "prompt": "Hello", "max_tokens": 200})
    stream.wait_for_chunks(3)
    shutil.rmtree(tmp_path)
    unload(frontend, "sql").raise_for_status()
    assert stream.outcome()["texts"] == [whole]


def test_workers_that_fail_are_named_and_get_none_of_the_adapters_requests(cluster, tmp_path):
    fleet = cluster()
    fleet.add_worker(*LORA, wait=False)
    plain = fleet.add_worker(wait=False)
    wait_for_total(fleet.add_frontend("--enable-control"), "tokenbus_workers", 2)

    message = error_of(load(fleet, "sql", write_adapter(tmp_path, 1)), 502)["message"]

    assert "1 of 2 workers failed" in message
    assert f"Worker {message.split('. worker ')[1][:12]} is serving" in plain.log
    assert len({text_of(fleet, "sql") for _ in range(6)}) == 1
    assert Scrape(plain).total("tokenbus_worker_jobs_total") == 0
    write_adapter(tmp_path, 2)
    late = fleet.add_worker(*LORA)
    late.wait_for_log("are not those that the other workers loaded")
    # It tries again, though a later call for that name came to nothing.
    error_of(load(fleet, "sql", tmp_path / "missing", load_inplace=True), 400)
    write_adapter(tmp_path, 1)
    late.wait_for_log("Applied adapter sql")


def test_control_needs_the_flag_and_an_admin_and_keys_and_routes_name_adapters(fleet, cluster, tmp_path):
    keys, routes = tmp_path / "keys.toml", tmp_path / "routes.toml"
    keys.write_text(
        entry("root", admin=True)
        + entry("narrow", admin=True, models=["own"])
        + entry("user", models=["own", "alias"])
    )
    routes.write_text('[routes.alias]\nmodels = { "later" = 1 }\n')
    own = cluster(nats=False)
    own.nats_url = fleet.nats_url
    guarded = own.add_frontend("--enable-control", "--api-keys", keys, "--routes", routes)
    adapter = write_adapter(tmp_path / "later", 20)

    assert "--enable-control" in error_of(load(fleet.frontends[1], "later", adapter), 404)["message"]
    for headers, status in (
        (None, 401),
        (bearer("user"), 403),
        (bearer("narrow"), 404),
        (bearer("root"), 200),
    ):
        assert load(guarded, "later", adapter, model="smol", headers=headers).status_code == status
    assert text_of(guarded, "alias", headers=bearer("user")) == text_of(fleet, "later")
    assert [complete(guarded, name, headers=bearer("user")).status_code for name in ("own", "smol")] == [
        200,
        404,
    ]
