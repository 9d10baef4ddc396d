"""A frontend is stopped or killed."""

import http.client
import json

import httpx
import pytest

from tests.support.processes import DEADLINE_SECONDS, try_get
from tests.support.stage import (
    Stage,
    add_frontend,
    assert_all_open,
    get_under_way,
    running_jobs,
    wait_until_joined,
    worker_id,
)
from tests.support.traffic import Exchange, answers, assert_all_were_told_of_failure, completion


@pytest.fixture(scope="module")
def worker(fault_cluster, undisturbed):
    stage = Stage(fault_cluster, fault_cluster.frontend, fault_cluster.worker)
    yield stage.victim(step_ms=40)
    stage.clear()


@pytest.fixture
def start(fault_cluster, worker):
    def start(*arguments):
        frontend = add_frontend(fault_cluster, *arguments)
        wait_until_joined(frontend, worker)
        return frontend

    return start


def test_terminated_frontend_fails_readiness_while_it_still_takes_requests(start):
    frontend = start("--lame-duck-seconds", 600, "--drain-seconds", 600)
    expected = Exchange(frontend.url, completion(3)).answer()
    frontend.terminate()
    frontend.wait_until(lambda: not try_get(f"{frontend.admin_url}/ready"), "readiness to fail")

    assert httpx.get(f"{frontend.url}/ready").status_code == 503
    assert try_get(f"{frontend.url}/health")
    assert Exchange(frontend.url, completion(3)).answer() == expected
    frontend.terminate()
    assert frontend.wait() == 0


def test_terminated_frontend_finishes_open_requests_and_then_exits(start, mixed, undisturbed):
    frontend = start("--lame-duck-seconds", 0, "--drain-seconds", 600)
    exchanges = get_under_way(frontend, mixed)
    frontend.terminate()
    frontend.wait_for_log("Draining")
    assert_all_open(exchanges)

    assert answers(exchanges) == undisturbed
    assert frontend.wait() == 0


def test_a_connection_that_was_promised_keep_alive_takes_one_more_request_in_a_drain(start, worker):
    frontend = start("--lame-duck-seconds", 0, "--drain-seconds", 600)
    connection = http.client.HTTPConnection(frontend.url.removeprefix("http://"), timeout=DEADLINE_SECONDS)

    def ask():
        body = {"model": "agent", "prompt": "Hello", "max_tokens": 20, "stream": True}
        connection.request("POST", "/v1/completions", json.dumps(body))
        return connection.getresponse()

    first = ask()
    worker.freeze()
    frontend.terminate()
    frontend.wait_until(lambda: not try_get(f"{frontend.url}/health"), "it to stop listening")
    worker.thaw()
    assert first.read().endswith(b"[DONE]\n\n") and not first.will_close

    second = ask()
    assert second.read().endswith(b"[DONE]\n\n") and second.will_close
    assert frontend.wait() == 0


def test_an_idle_connection_does_not_hold_up_a_drain(start):
    frontend = start("--lame-duck-seconds", 0, "--drain-seconds", 600)
    with httpx.Client() as client:
        client.get(f"{frontend.url}/health")
        frontend.terminate()
        assert frontend.wait() == 0


def test_requests_cut_at_the_deadline_get_their_dialects_error(start, mixed):
    frontend = start("--drain-seconds", 0.2)
    exchanges = get_under_way(frontend, mixed)
    frontend.terminate()

    assert_all_were_told_of_failure(exchanges, "shutting down")
    assert frontend.wait() == 0
    assert frontend.log.count("ends with 503: shutting_down") == len(mixed)
    assert "Traceback" not in frontend.log


def test_a_body_that_is_half_sent_when_the_drain_ends_gets_a_503(start):
    frontend = start("--lame-duck-seconds", 0, "--drain-seconds", 0.2)
    connection = http.client.HTTPConnection(frontend.url.removeprefix("http://"), timeout=DEADLINE_SECONDS)
    connection.request("POST", "/v1/messages", "{", {"content-length": "100", "expect": "100-continue"})
    assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")
    frontend.terminate()

    reply = connection.getresponse()
    assert (reply.status, reply.headers["retry-after"]) == (503, "1")
    assert "shutting down" in json.load(reply)["error"]["message"]
    assert frontend.wait() == 0


def test_worker_frees_the_requests_of_a_killed_frontend(start, fault_cluster, worker):
    frontend = start()
    get_under_way(frontend, [completion(8000)] * 5)
    frontend.kill()

    worker.wait_for_log("is silent: freeing 5 requests")
    worker.wait_until(lambda: running_jobs(fault_cluster).get(worker_id(worker)) == 0, "it to be idle")


def test_frontend_that_was_frozen_gets_its_freed_requests_going_again(start, worker, mixed, undisturbed):
    frontend = start()
    endless, *exchanges = get_under_way(frontend, [completion(8000), *mixed])
    freed_before = worker.log.count("freeing")
    frontend.freeze()
    worker.wait_until(lambda: worker.log.count("freeing") > freed_before, "it to free the requests")
    frontend.thaw()

    assert answers(exchanges) == undisturbed
    frontend.wait_for_log("Failover of")
    endless.hang_up()
