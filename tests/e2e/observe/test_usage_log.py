"""Usage records, from real frontends."""

import hashlib
import json
import os
import re
import socket
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest

from tests.support.every_route import (
    CLASSIFYING_SPEAKERS,
    EMBEDDING_SPEAKERS,
    SPEAKERS,
    body_for,
    calls,
    objects_in,
)
from tests.support.processes import wait_until
from tests.support.scrapes import Scrape, wait_for_total
from tests.support.traffic import Exchange, Request, answers, chat, completion, send

ENDLESS = 8000
COUNTS = ("prompt_tokens", "cached_tokens", "completion_tokens", "reasoning_tokens")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "usage.jsonl"


def records(path, count):
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") >= count, f"{count} records")
    found = [json.loads(line) for line in path.read_text().splitlines()]
    assert len(found) == count
    return found


def fields(record, *names):
    return tuple(record[name] for name in names)


def under_way(frontend, request):
    exchange = Exchange(frontend.url, request)
    wait_until(lambda: exchange.text.count("data:") > 3, "tokens")
    return exchange


def test_every_route_leaves_one_record_with_the_usage_that_its_client_saw(start_frontend, path):
    frontend = start_frontend("--usage-log", path)
    expected = []
    for route, stream in calls(SPEAKERS):
        limit = {"max_tokens": 99} if route == "/v1/messages" else {}
        body = body_for(frontend.url, route, "[[[Hi there]]]", stream, model="agent", **limit)
        exchange = Exchange(frontend.url, Request(route, body)).finish()
        usage = SPEAKERS[route].usage(objects_in(exchange.text))
        expected.append((exchange.response.headers["x-request-id"], route, "completed", *usage))

    names = ("request_id", "route", "outcome", "prompt_tokens", "completion_tokens")
    assert [fields(record, *names) for record in records(path, len(expected))] == expected


def test_an_embedding_or_a_score_is_billed_and_measured_as_a_prompt_alone(start_frontend, path):
    frontend = start_frontend("--usage-log", path)
    speakers = EMBEDDING_SPEAKERS | CLASSIFYING_SPEAKERS
    for route, speaker in speakers.items():
        body = body_for(frontend.url, route, "one two three", False, model="agent")
        reply = httpx.post(frontend.url + route, json=body, timeout=60).raise_for_status()
        assert speaker.usage is None or speaker.usage([reply.json()]) == (3, 0)

    names = ("route", "outcome", "prompt_tokens", "completion_tokens")
    expected = [(route, "completed", 3, 0) for route in speakers]
    assert [fields(record, *names) for record in records(path, len(expected))] == expected
    wait_for_total(frontend, "tokenbus_tokens_total", 3 * len(expected))
    assert Scrape(frontend).total("tokenbus_time_between_tokens_seconds_count") == 0


def test_a_record_has_every_field_and_no_text(start_frontend, path):
    frontend = start_frontend("--usage-log", path)
    request = chat("Billed " * 99 + "[[[<think>Hm</think>Yes, and stop here]]]", model="m", n=2, stop="stop")
    for _ in range(2):
        exchange = Exchange(frontend.url, request).finish()
    last = objects_in(exchange.text)[-1]
    record = records(path, 2)[1]
    assert abs(datetime.fromisoformat(record.pop("time")) - datetime.now(UTC)) < timedelta(minutes=10)
    assert 0 <= record.pop("queue_ms") <= record.pop("ttft_ms") < record.pop("duration_ms")
    assert f"Worker {record.pop('worker')} joined" in frontend.log
    assert all(fields(record, *COUNTS))
    assert record == {
        "request_id": exchange.response.headers["x-request-id"],
        "response_id": last["id"],
        "key": None,
        "user": None,
        "model": "m",
        "served_model": "agent",
        "weight_version": None,
        "failovers": 0,
        "route": "/v1/chat/completions",
        "status": 200,
        "outcome": "completed",
        "error": None,
        "prompt_tokens": last["usage"]["prompt_tokens"],
        "cached_tokens": last["usage"]["prompt_tokens_details"]["cached_tokens"],
        "completion_tokens": last["usage"]["completion_tokens"],
        "reasoning_tokens": last["usage"]["completion_tokens_details"]["reasoning_tokens"],
    }


def test_a_record_names_the_end_user_of_each_api_and_no_value_is_refused(start_frontend, path):
    frontend = start_frontend("--usage-log", path)
    cases = [
        ("/v1/chat/completions", {"user": "ada\n"}, "ada\n"),
        ("/v1/completions", {"user": "old", "safety_identifier": "new"}, "new"),
        ("/v1/completions", {"user": 42}, "42"),
        ("/v1/completions", {"user": {"id": 1}}, None),
        ("/v1/embeddings", {"user": "\x01" * 9999}, "\x01" * 256),
        ("/v1/responses", {"safety_identifier": "bo"}, "bo"),
        ("/v1/messages", {"metadata": {"user_id": "cy"}}, "cy"),
        ("/v1/messages", {"metadata": "cy"}, None),
    ]
    for route, naming, _ in cases:
        body = body_for(frontend.url, route, "[[[Hi]]]", False, model="agent") | naming
        httpx.post(frontend.url + route, json=body, timeout=60).raise_for_status()
    assert [record["user"] for record in records(path, len(cases))] == [user for *_, user in cases]


def test_a_record_tells_the_wait_for_a_worker_and_who_took_over(cluster, path):
    own = cluster()
    frontend = own.add_frontend("--usage-log", path, "--expect-model", "agent", "--wait-seconds", 600)
    exchange = Exchange(frontend.url, completion(ENDLESS))
    wait_for_total(frontend, "tokenbus_queued_requests", 1)
    first = own.add_worker("--sim-step-ms", 50, name="agent")
    wait_until(lambda: "data:" in exchange.text, "tokens")
    own.add_worker("--sim-step-ms", 0, name="agent")
    wait_for_total(frontend, "tokenbus_workers", 2)
    first.kill()

    exchange.finish()
    [record] = records(path, 1)
    assert (record["failovers"], record["worker"]) == (1, re.findall(r"Worker (\S+) joined", frontend.log)[1])
    # No worker starts in a tenth of a second.
    assert 100 < record["queue_ms"] <= record["ttft_ms"]
    waited = Scrape(frontend).total("tokenbus_queue_time_seconds_sum", model="agent")
    assert int(waited * 1000) == record["queue_ms"]


def test_refusals_cost_nothing(start_frontend, path):
    frontend = start_frontend("--usage-log", path, "--expect-model", "absent", "--wait-seconds", 0)
    url = f"{frontend.url}/v1/completions"
    httpx.post(url, content="{")
    for model, prompt in (("\x01" * 9999, "x"), ("absent", "x"), ("agent", [5] * 9000)):
        httpx.post(url, json={"model": model, "prompt": prompt})

    assert [fields(each, "status", "outcome", "error", *COUNTS) for each in records(path, 4)] == [
        (400, "refused", "invalid_request", 0, 0, 0, 0),
        (404, "refused", "model_not_found", 0, 0, 0, 0),
        (503, "refused", "no_worker", 0, 0, 0, 0),
        (400, "refused", "context_length_exceeded", 0, 0, 0, 0),
    ]
    assert path.stat().st_size < 4096


def test_a_record_names_its_key_and_a_stranger_leaves_none(start_frontend, path, tmp_path):
    keys, digest = tmp_path / "keys.toml", hashlib.sha256(b"hunter2").hexdigest()
    keys.write_text(f'[keys.team-a]\nsha256 = "{digest}"\nrequests_per_minute = 1\n')
    frontend = start_frontend("--usage-log", path, "--api-keys", keys)
    for key in ("wrong", "hunter2", "hunter2"):
        httpx.post(f"{frontend.url}/v1/completions", json=completion(2).body, headers={"x-api-key": key})

    found = [fields(each, "key", "status", "completion_tokens") for each in records(path, 2)]
    assert found == [("team-a", 200, 2), ("team-a", 429, 0)]
    scrape = Scrape(frontend)
    assert scrape.total("tokenbus_refusals_total") == 2
    assert "hunter2" not in path.read_text() + scrape.text + frontend.log


def test_an_aborted_request_counts_what_it_got_and_nothing_if_it_only_queued(start_frontend, path):
    frontend = start_frontend("--usage-log", path)
    running, *others = [under_way(frontend, completion(ENDLESS, [5] * 7)) for _ in range(4)]
    with pytest.raises(httpx.ReadTimeout):
        httpx.post(
            f"{frontend.url}/v1/completions", json=completion(5).body, timeout=httpx.Timeout(60, read=1)
        )
    names = ("status", "outcome", "prompt_tokens")
    [queued] = records(path, 1)
    assert fields(queued, *names, "completion_tokens") == (499, "aborted", 0, 0)
    assert fields(queued, "served_model", "worker", "ttft_ms") == (None, None, None)

    running.hang_up()
    record = records(path, 2)[1]
    assert queued["queue_ms"] > record["queue_ms"]
    assert fields(record, *names) == (200, "aborted", 7)
    assert running.text.count("data:") <= record["completion_tokens"] < ENDLESS
    for other in others:
        other.hang_up()


def test_a_drained_stream_is_on_file_at_exit_with_just_the_tokens_that_were_sent(start_frontend, path):
    frontend = start_frontend("--usage-log", path, "--drain-seconds", 0)
    exchange = under_way(frontend, completion(ENDLESS, return_token_ids=True))
    frontend.terminate()
    assert frontend.wait() == 0

    (record,) = map(json.loads, path.read_text().splitlines())
    *chunks, _ = objects_in(exchange.finish().text)
    sent = sum(len(chunk["choices"][0]["token_ids"]) for chunk in chunks)
    names = ("status", "outcome", "error", "completion_tokens")
    assert fields(record, *names) == (200, "failed", "shutting_down", sent)


def test_a_drain_that_cuts_off_a_client_that_does_not_read_still_records_it(start_frontend, path):
    frontend = start_frontend("--usage-log", path, "--drain-seconds", 0)
    # The echoes alone are more than the sockets hold.
    body = json.dumps(completion(1000, [5] * 6000, n=4, echo=True, logprobs=20).body).encode()
    with socket.create_connection(("127.0.0.1", httpx.URL(frontend.url).port)) as client:
        client.sendall(b"POST /v1/completions HTTP/1.1\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        received = b""
        while b"data:" not in received:
            received += client.recv(100) or pytest.fail(received.decode())
        frontend.terminate()
        assert frontend.wait() == 0
    (record,) = map(json.loads, path.read_text().splitlines())
    assert fields(record, "status", "prompt_tokens") == (200, 6000)
    assert record["outcome"] != "completed"


def test_processes_share_a_file_through_its_rotation(start_frontend, path):
    frontend = start_frontend("--usage-log", path, "--processes", 2)
    answers(send(frontend.url, [completion(1)] * 20))
    records(path, 20)
    rotated = path.rename(path.with_suffix(".1"))
    answers(send(frontend.url, [completion(1)] * 30))
    frontend.terminate()
    assert frontend.wait() == 0
    assert len({record["request_id"] for record in records(rotated, 20) + records(path, 30)}) == 50


def test_a_full_disk_fails_no_request_and_loses_no_record(start_frontend, path):
    # A limit on the size of files stands in for the disk. It is far above the size of the process's log.
    path.write_text(json.dumps("x" * 100_000) + "\n")
    frontend = start_frontend("--usage-log", path)
    process = psutil.Process(frontend.pid)
    soft, hard = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (path.stat().st_size + 500, hard))

    answers(send(frontend.url, [completion(1)] * 4))
    frontend.wait_for_log("Cannot write the usage log")
    wait_for_total(frontend, "tokenbus_usage_records_waiting", 3)
    assert Scrape(frontend).total("tokenbus_usage_write_errors_total") > 0

    process.rlimit(psutil.RLIMIT_FSIZE, (soft, hard))
    assert [record["completion_tokens"] for record in records(path, 5)[1:]] == [1] * 4


def test_a_pipe_that_nobody_reads_stalls_nothing_and_its_records_reach_the_log(start_frontend, path):
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    frontend = start_frontend("--usage-log", path)
    with httpx.Client() as client:
        for _ in range(300):
            assert client.post(f"{frontend.url}/v1/completions", content="{").status_code == 400
    frontend.wait_for_log("its reader takes nothing")
    assert Exchange(frontend.url, completion(2)).answer()
    frontend.terminate()
    assert frontend.wait() == 0

    with open(reader) as pipe:
        written = pipe.read().splitlines()
    rescued = [line.partition("Unwritten usage record: ")[2] for line in frontend.log.splitlines()]
    assert len({json.loads(line)["request_id"] for line in written + rescued if line}) == 301


def test_a_dash_is_standard_output(start_frontend):
    frontend = start_frontend("--usage-log", "-")
    name = Exchange(frontend.url, completion(2)).finish().response.headers["x-request-id"]
    frontend.wait_for_log(f'"request_id":"{name}"')


def test_a_file_that_cannot_be_opened_stops_the_start(start_frontend, tmp_path):
    frontend = start_frontend("--usage-log", tmp_path / "missing/usage.jsonl", wait=False)
    assert frontend.wait() == 1
    assert "Cannot open the usage log" in frontend.log
    assert "Traceback" not in frontend.log
