"""What it costs to hold and to write an answer."""

import json
import socket

import httpx
import orjson
import pytest

from tests.support.costs import MB, cost_to
from tests.support.every_route import objects_in
from tests.support.keys import bearer, secret_of
from tests.support.processes import DEADLINE_SECONDS, wait_until
from tests.support.scrapes import Scrape, wait_for_total
from tests.support.sockets import open_socket, take_turn

HI = [{"role": "user", "content": "Hi"}]
LONG = 700


def post(site, path, url=None, **body):
    body = {"model": "agent", **body}
    return httpx.post((url or site.url) + path, json=body, headers=bearer("noisy"), timeout=DEADLINE_SECONDS)


def test_160_000_tokens_with_20_alternatives_each_stay_packed(site):
    body = {"model": "agent", "prompt": "go", "logprobs": 20, "max_tokens": 8000, "n": 20}
    url, tail = f"{site.url}/v1/completions", b""
    with (
        cost_to(site.frontend) as cost,
        httpx.stream("POST", url, json=body, headers=bearer("noisy"), timeout=300) as reply,
    ):
        for piece in reply.iter_bytes():
            tail = (tail + piece)[-1000:]
    assert b'"completion_tokens":160000' in tail
    assert cost.added_bytes < 150 * MB


def chat_entries(objects):
    logprobs = [each["choices"][0]["logprobs"] for each in objects]
    return [entry for each in logprobs if each for entry in each["content"]]


def completion_entries(objects):
    logprobs = filter(None, (each["choices"][0]["logprobs"] for each in objects))
    return [entry for each in logprobs for entry in zip(*each.values(), strict=True)]


def response_entries(objects):
    return objects[-1].get("response", objects[-1])["output"][0]["content"][0]["logprobs"]


def listed_entries(objects):
    found = [each["logprobs"] for each in objects if each.get("logprobs")]
    return [entry for each in found for entry in (each if isinstance(each, list) else [each])]


SCORED = {
    "/v1/chat/completions": (
        chat_entries,
        {"messages": HI, "logprobs": True, "top_logprobs": 20, "max_tokens": LONG},
    ),
    "/v1/completions": (
        completion_entries,
        {"prompt": "go " * LONG, "echo": True, "logprobs": 20, "max_tokens": LONG},
    ),
    "/v1/responses": (response_entries, {"input": HI, "top_logprobs": 20, "max_output_tokens": LONG}),
    "/api/chat": (
        listed_entries,
        {"messages": HI, "logprobs": True, "top_logprobs": 20, "options": {"num_predict": LONG}},
    ),
    "/v2/chat": (listed_entries, {"messages": HI, "logprobs": True, "max_tokens": LONG}),
}


@pytest.mark.parametrize("path", SCORED)
def test_logprobs_that_were_packed_are_those_of_the_stream(site, path):
    entries_of, body = SCORED[path]
    whole = entries_of([post(site, path, **body, stream=False).json()])
    assert len(whole) >= LONG
    assert whole == entries_of(objects_in(post(site, path, **body, stream=True).text))


def test_a_long_response_is_stored_and_sent_over_a_websocket_whole(site):
    body = SCORED["/v1/responses"][1]
    response = post(site, "/v1/responses", **body).json()
    assert httpx.get(f"{site.url}/v1/responses/{response['id']}", headers=bearer("noisy")).json() == response
    with open_socket(site.url, bearer("noisy"), max_size=None) as connection:
        last = take_turn(connection, model="agent", **body, store=False)
        assert response_entries([last]) == response_entries([response])
        again = take_turn(
            connection,
            model="agent",
            input="More",
            max_output_tokens=1,
            previous_response_id=last["response"]["id"],
        )
    assert again["response"]["usage"]["input_tokens"] > LONG


def test_a_thousand_references_to_a_large_stored_item_are_refused(site):
    item = {"role": "user", "content": "go " * 100_000}
    id = post(site, "/v1/responses", input=[item], max_output_tokens=1).json()["id"]
    [stored] = httpx.get(f"{site.url}/v1/responses/{id}/input_items", headers=bearer("noisy")).json()["data"]
    with cost_to(site.frontend) as cost:
        reply = post(site, "/v1/responses", input=[{"id": stored["id"]}] * 1000, truncation="auto")
    assert (reply.status_code, reply.json()["error"]["code"]) == (413, "request_too_large")
    assert cost.added_bytes < 100 * MB


def stalled(url, **body):
    """A client that asks for a stream and reads none of it."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect(("127.0.0.1", httpx.URL(url).port))
    data = orjson.dumps({"model": "agent", "prompt": "go", "stream": True, **body})
    head = f"POST /v1/completions HTTP/1.1\r\nx-api-key: {secret_of('noisy')}\r\nx-request-id: stalled\r\n"
    client.sendall(f"{head}connection: close\r\ncontent-length: {len(data)}\r\n\r\n".encode() + data)
    return client


def test_a_reader_that_stalls_and_hangs_up_is_charged_for_all_that_was_generated(site):
    def record():
        records = map(json.loads, site.usage_log.read_text().splitlines())
        return next((each for each in records if each["request_id"] == "stalled"), None)

    made = Scrape(site.worker).total("tokenbus_worker_generated_tokens_total")
    with cost_to(site.frontend) as cost, stalled(site.url, n=16, max_tokens=8000):
        wait_for_total(site.worker, "tokenbus_worker_generated_tokens_total", made + 128_000)
        wait_for_total(site.frontend, "tokenbus_running_requests", 0)
    wait_until(record, "the usage record")
    assert (record()["outcome"], record()["completion_tokens"]) == ("aborted", 128_000)
    assert cost.added_bytes < 20 * MB
    wait_for_total(site.frontend, "tokenbus_request_memory_bytes", 0)


def test_an_answer_that_outgrows_the_budget_stops_its_workers_and_says_why(site):
    small = site.add_frontend("--api-keys", site.keys, "--request-memory-bytes", 4 * MB)
    endless = {"logprobs": 20, "max_tokens": 100_000, "n": 4}
    try:
        with cost_to(small) as cost:
            whole = post(site, "/v1/completions", small.url, prompt="go", **endless)
            with stalled(small.url, **endless) as client:
                wait_for_total(small, "tokenbus_memory_refusals_total", 2)
                wait_for_total(site.worker, "tokenbus_worker_running_jobs", 0)
                stream = client.makefile("rb").read()
        assert (whole.status_code, whole.json()["error"]["code"]) == (413, "request_too_large")
        assert b"--request-memory-bytes" in stream[-500:]
        assert cost.added_bytes < 40 * MB
        wait_for_total(small, "tokenbus_request_memory_bytes", 0)
    finally:
        small.kill()
