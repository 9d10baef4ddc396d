"""Budgets and `tokenbus usage`, over two frontends."""

import asyncio
import json
import subprocess
from datetime import UTC, datetime

import anthropic
import httpx
import openai
import pytest

from tests.support.cluster import TOKENBUS, Cluster
from tests.support.every_route import objects_in
from tests.support.keys import bearer, entry, secret_of
from tests.support.processes import DEADLINE_SECONDS, wait_until
from tests.support.scrapes import Scrape, wait_for_total

BUDGET = 20_000
KEYS = {
    "daily": {"tokens_per_day": BUDGET},
    "tiny": {"tokens_per_month": 1},
    "endless": {"tokens_per_day": 3000},
    "outage": {"tokens_per_day": 100},
    "free": {},
}
HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("budgets"), jetstream=True) as cluster:
        cluster.keys = cluster.folder / "keys.toml"
        cluster.keys.write_text("".join(entry(name, **fields) for name, fields in KEYS.items()))
        cluster.add_worker("--sim-step-ms", 1, wait=False)
        restart_frontends(cluster)
        yield cluster


def restart_frontends(cluster):
    for frontend in cluster.frontends:
        frontend.terminate()
    assert all(frontend.wait() == 0 for frontend in cluster.frontends)
    cluster.frontends.clear()
    for _ in range(2):
        cluster.add_frontend("--api-keys", cluster.keys, "--lame-duck-seconds", 0, wait=False)
    cluster.wait_for_model(key=secret_of("free"))


def complete(url, key, **fields):
    body = {"model": "smol", "prompt": "Hi", **fields}
    return httpx.post(f"{url}/v1/completions", json=body, headers=bearer(key), timeout=DEADLINE_SECONDS)


def usage(cluster, *options):
    command = [*TOKENBUS, "usage", "--nats", cluster.nats_url, *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)


async def spend(cluster, turns):
    """32 clients send that many requests each, or stop at the first refusal. Returns the tokens served."""

    async def client(http, url):
        tokens = 0
        for _ in range(turns):
            reply = await http.post(
                f"{url}/v1/completions", json={"model": "smol", "prompt": "Hi", "max_tokens": 99}
            )
            if reply.status_code != 200:
                assert reply.json()["error"]["code"] == "insufficient_quota"
                break
            tokens += reply.json()["usage"]["total_tokens"]
        return tokens

    async with httpx.AsyncClient(headers=bearer("daily"), timeout=DEADLINE_SECONDS) as http:
        return sum(await asyncio.gather(*[client(http, each.url) for each in cluster.frontends * 16]))


async def test_two_frontends_hold_a_daily_budget_through_a_restart_of_both(own):
    day = datetime.now(UTC).date()
    served = await spend(own, 3)
    assert served == 9600
    restart_frontends(own)
    served += await spend(own, 100)
    restart_frontends(own)
    served += await spend(own, 100)
    days = 1 + (datetime.now(UTC).date() != day)
    assert 0.95 * BUDGET <= served <= 1.05 * BUDGET * days

    rows = [row for row in json.loads(usage(own, "--json").stdout)["usage"] if row["key"] == "daily"]
    assert (rows[0]["day"], rows[0]["model"]) == (day.isoformat(), "smol")
    assert sum(row["total_tokens"] for row in rows) == 100 * sum(row["requests"] for row in rows) == served
    assert usage(own).stdout.split()[:3] == ["DAY", "KEY", "MODEL"]


def test_a_spent_budget_is_each_sdks_quota_error_and_is_not_retried(own):
    with (
        openai.OpenAI(base_url=own.url, api_key=secret_of("tiny")) as client,
        pytest.raises(openai.RateLimitError) as caught,
    ):
        client.chat.completions.create(model="smol", messages=HI)
    assert (caught.value.type, caught.value.code) == ("insufficient_quota", "insufficient_quota")
    assert "budget of 1 token a month" in caught.value.message
    assert caught.value.response.request.headers["x-stainless-retry-count"] == "0"
    assert 0 < int(caught.value.response.headers["retry-after"]) <= 31 * 86400

    with (
        anthropic.Anthropic(base_url=own.url, api_key=secret_of("tiny")) as client,
        pytest.raises(anthropic.RateLimitError) as caught,
    ):
        client.messages.create(model="smol", messages=HI, max_tokens=5)
    assert caught.value.body["error"]["details"] == {"error_code": "enforced_spend_limit_reached"}


def test_answers_that_run_past_the_budget_are_cut_off(own):
    *_, last = objects_in(complete(own.url, "endless", n=2, max_tokens=8000, stream=True).text)
    assert last["error"]["code"] == "insufficient_quota"
    wait_until(lambda: complete(own.frontends[1].url, "endless", max_tokens=1).status_code == 429, "the news")


def test_a_month_is_checked(own):
    assert "such as 2030-01" in usage(own, "--month", "*").stderr
    assert usage(own, "--month", "2001-01").stdout.startswith("No usage in 2001-01")


def test_budgets_hold_while_the_store_is_away_and_are_saved_when_it_is_back(own):
    own.jetstream = False
    own.restart_nats()
    wait_until(lambda: complete(own.url, "outage", max_tokens=99).status_code == 200, "the bus")
    wait_until(lambda: Scrape(own.frontend).total("tokenbus_spending_unsaved_seconds") > 1, "the gauge")
    assert complete(own.frontends[1].url, "outage", max_tokens=1).status_code == 429
    assert "without JetStream" in usage(own).stderr

    own.jetstream = True
    own.restart_nats()
    wait_for_total(own.frontend, "tokenbus_spending_unsaved_seconds", 0)
    assert [
        row["total_tokens"]
        for row in json.loads(usage(own, "--json").stdout)["usage"]
        if row["key"] == "outage"
    ] == [100]
