"""A JetStream that is small or full, beside streams of tokens."""

import random
import resource

import httpx

from tests.support.costs import MB, cost_to
from tests.support.keys import bearer, entry, secret_of
from tests.support.processes import DEADLINE_SECONDS, wait_until
from tests.support.scrapes import Scrape


def start(cluster, **options):
    own = cluster(jetstream=True, **options)
    (keys := own.folder / "keys.toml").write_text(entry("a"))
    own.add_worker("--sim-step-ms", 5, wait=False)
    own.add_frontend("--api-keys", keys)
    own.wait_for_model(key=secret_of("a"))
    return own


def store(own, size=10):
    body = {"model": "smol", "input": "Hi", "max_output_tokens": 1, "store": True}
    body["user"] = random.Random(size).randbytes(size).hex()
    return httpx.post(f"{own.url}/v1/responses", json=body, headers=bearer("a"), timeout=DEADLINE_SECONDS)


def test_the_store_fits_itself_to_a_small_jetstream(cluster):
    own = start(cluster, max_file_store="20M")
    with cost_to(own.frontend) as cost:
        reply = store(own)
    assert httpx.get(f"{own.url}/v1/responses/{reply.json()['id']}", headers=bearer("a")).status_code == 200
    assert "JetStream has no room for --store-max-bytes" in own.frontend.log
    assert cost.added_bytes < 20 * MB


def test_a_full_disk_disturbs_no_stream_is_named_and_is_recovered_from(cluster):
    own = start(cluster)
    kept = store(own).json()["id"]
    # Writes past this size then fail, as on a full disk. The server's log is shorter.
    resource.prlimit(own.nats.pid, resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
    body = {"model": "smol", "prompt": "go", "max_tokens": 8000, "stream": True}
    with (
        cost_to(own.frontend) as cost,
        httpx.stream("POST", f"{own.url}/v1/completions", json=body, headers=bearer("a")) as tokens,
    ):
        wait_until(lambda: store(own, 100_000).status_code == 503, "the store to fail")
        errors = [store(own, 100_000).json()["error"] for _ in range(20)]
        assert all("error" not in line for line, _ in zip(tokens.iter_lines(), range(100), strict=False))
    assert all(error["code"] == "store_unavailable" and "disk" in error["message"] for error in errors)
    assert "Lost the connection to NATS" not in own.frontend.log
    assert Scrape(own.frontend).total("tokenbus_failovers_total") == 0
    assert cost.added_bytes < 40 * MB

    own.restart_nats()
    wait_until(lambda: store(own).status_code == 200, "the store to recover")
    assert httpx.get(f"{own.url}/v1/responses/{kept}", headers=bearer("a")).status_code == 200
