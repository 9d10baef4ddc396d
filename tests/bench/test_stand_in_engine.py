from types import SimpleNamespace

import msgspec
import pytest

from bench.cost import stand_in_engine
from bench.cost.stand_in_engine import Batch, Kind, serve

pack = msgspec.msgpack.encode


def request(name, **sampling):
    return Kind.ADD, pack([name, [1, 2, 3], None, {"temperature": 1.0, **sampling}, "a later field"])


def on_the_wire(outputs):
    return msgspec.msgpack.decode(pack(outputs))


def test_a_step_gives_each_request_a_token_until_its_length_is_reached():
    batch = Batch([7])
    batch.receive(*request("short", max_tokens=1))
    batch.receive(*request("usual"))
    _, outputs, *_, finished = on_the_wire(batch.step())
    assert outputs == [["short", [7], None, None, None, 1], ["usual", [7], None, None, None, None]]
    assert finished == ["short"]
    assert [batch.step().finished for _ in range(15)] == [None] * 14 + [["usual"]]
    assert batch.is_idle


def test_an_aborted_request_gets_no_more_tokens():
    batch = Batch([7])
    batch.receive(*request("gone"))
    batch.receive(Kind.ABORT, pack(["gone", "unknown"]))
    assert batch.is_idle


def test_the_frontend_is_told_that_the_engine_generates():
    answer = Batch([7]).receive(Kind.CALL, pack([0, 42, "get_supported_tasks", []]))
    assert on_the_wire(answer)[4] == [42, None, [None, ["generate"]]]


def test_steps_keep_their_pace_though_each_takes_time_and_a_rest_is_not_made_up_for(monkeypatch):
    now, sent, requests = 0, [], [request("b", max_tokens=2), request("a", max_tokens=3)]

    def sleep(seconds):
        nonlocal now
        now += seconds

    def receive(wait):
        if wait:
            sleep(100 - now % 100)
            return requests.pop()
        return None

    def send(outputs):
        sent.append(now)
        sleep(0.25)

    monkeypatch.setattr(stand_in_engine, "time", SimpleNamespace(monotonic=lambda: now, sleep=sleep))
    with pytest.raises(IndexError):
        serve(SimpleNamespace(receive=receive, send=send), Batch([7]), step_seconds=1)
    assert sent == [101, 102, 103, 201, 202]
