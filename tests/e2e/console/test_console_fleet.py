"""The fleet's page and report, and the console's list of models, as workers come and go."""

import contextlib
import json
import shutil
from http.client import HTTPConnection

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.hub import download_model
from tests.support.processes import try_get, wait_until
from tests.support.tool_model import script

NAME = '<img src="x" onerror="alert(1)"> &amp; <b>m</b>'


def fleet_of(frontend):
    return httpx.get(f"{frontend.admin_url}/fleet.json", timeout=60).json()


def model_without_chat_template(folder):
    shutil.copytree(download_model(), folder, ignore=shutil.ignore_patterns("*.safetensors", "*.jinja"))
    config = json.loads((folder / "tokenizer_config.json").read_text())
    del config["chat_template"]
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def test_both_pages_follow_a_worker_from_its_start_through_a_bus_outage_to_its_death(
    open_tab, cluster, tmp_path
):
    own = cluster()
    frontend = own.add_frontend()
    console, fleet = open_tab(f"{frontend.url}/console"), open_tab(f"{frontend.admin_url}/fleet").page
    heading = console.page.get_by_role("heading", level=2)
    expect(heading).to_have_text("No model is up")
    expect(console.page.get_by_role("button", name="Send")).to_be_disabled()
    expect(fleet.get_by_text("No worker has joined yet")).to_be_visible()

    own.add_worker(model=model_without_chat_template(tmp_path / "base"), name="base")
    expect(heading).to_have_text("No model can chat")
    worker = own.add_worker("--max-num-seqs", 7, name=NAME)
    expect(console.page.locator("option")).to_have_text([NAME])
    listed = httpx.get(f"{frontend.url}/v1/models").json()["data"]
    assert [(each["abilities"], each["can_chat"]) for each in listed] == [
        (["generate"], b) for b in (True, False)
    ]

    console.configure(Max_tokens=8000)
    expect(console.send("Go on and on").locator(".author")).to_have_text(NAME)
    model_cells, worker_cells = (
        fleet.locator(f"{table} tr").first.locator("td") for table in ("#models", "#workers")
    )
    expect(model_cells).to_have_text([NAME, "serving", "1 / 7", "1", "0"])
    expect(worker_cells.nth(3)).to_have_text(NAME)
    assert fleet.locator("img, b").count() == console.page.locator("img, b").count() == 0

    own.stop_nats()
    expect(fleet.get_by_role("alert")).to_contain_text("The bus is down")
    expect(fleet.get_by_role("status")).to_have_text("Bus down")
    expect(fleet.locator(".state")).to_have_text(["unknown"] * 4)
    own.start_nats()
    expect(fleet.locator(".state")).to_have_text(["serving"] * 4)
    expect(fleet.get_by_role("status")).to_have_text("Live")

    worker.kill()
    expect(model_cells.nth(1)).to_have_text("down")
    expect(fleet.locator("#workers .state")).to_have_text(["serving", "gone"])

    frontend.kill()
    expect(fleet.get_by_role("alert")).to_contain_text("The frontend does not answer")


def test_the_public_port_does_not_show_the_fleet(sim_cluster):
    assert [httpx.get(sim_cluster.url + path).status_code for path in ("/fleet", "/fleet.json")] == [404, 404]


@pytest.mark.parametrize("processes", [1, 2])
def test_the_report_counts_every_request_once(cluster, processes):
    own = cluster()
    worker = own.add_worker("--sim-step-ms", 5, wait=False)
    frontend = own.add_frontend("--processes", processes, "--expect-model", "smol", "--wait-seconds", 600)
    worker.wait_ready()
    assert "tokenbus fleet" in try_get(f"{frontend.admin_url}/fleet").text

    # Each on its own connection, so that they spread over the processes.
    body = {"model": "smol", "prompt": "word " * 200 + script("Yes")}
    usages = [
        httpx.post(f"{frontend.url}/v1/completions", json=body, timeout=60).json()["usage"] for _ in range(12)
    ]
    (row,) = fleet_of(frontend)["workers"]
    assert fleet_of(frontend)["bus_connected"] is True
    assert row["prompt_tokens"] == sum(usage["prompt_tokens"] for usage in usages)
    assert row["hit_tokens"] == sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages) > 0
    wait_until(lambda: fleet_of(frontend)["workers"][0]["cache_tokens"] == 192, "six marks of 32 tokens")

    worker.kill()
    wait_until(lambda: not fleet_of(frontend)["workers"], "the worker's death")
    with contextlib.ExitStack() as stack:
        for _ in range(12):
            connection = stack.enter_context(
                contextlib.closing(HTTPConnection(frontend.url.removeprefix("http://")))
            )
            connection.request("POST", "/v1/completions", json.dumps(body))
        wait_until(lambda: fleet_of(frontend)["models"][0]["queued"] == 12, "the queue")

    own.stop_nats()
    wait_until(lambda: fleet_of(frontend)["bus_connected"] is False, "the bus to be missed")
