import json
import re
import shlex
import signal
import socket

import httpx
import nats
import pytest

from tests.support import tool_model
from tests.support.processes import free_port, try_get
from tests.support.up import descendants, is_alive, start_up, wait_for_url
from tokenbus.main import main


def nats_url(up):
    return up.wait_until(lambda: re.search(r"NATS is at (\S+)\n", up.log), "the NATS URL")[1]


def test_up_serves_its_curl_line_and_finishes_open_requests_on_ctrl_c(cluster, capsys):
    up = start_up(cluster(nats=False), "--workers", 2, "--sim-step-ms", 10)
    url = wait_for_url(up)
    _, curl_url, _, header, _, body = shlex.split(re.search(r"curl .*", up.log)[0])
    answer = httpx.post(curl_url, content=body, headers=[header.split(": ")], timeout=60)
    assert answer.json()["choices"][0]["message"]["content"]
    console_url, fleet_url = (re.search(rf"{name}: +(\S+)", up.log)[1] for name in ("Console", "Fleet"))
    assert "tokenbus console" in try_get(console_url).text
    assert fleet_url.startswith("http://127.0.0.1:") and "tokenbus fleet" in try_get(fleet_url).text
    assert main(["status", "--json", "--nats", nats_url(up)]) == 0
    assert json.loads(capsys.readouterr().out)["models"]["smol"]["workers"] == 2

    family = descendants(up)
    request = {"model": "smol", "prompt": "Hello", "max_tokens": 100, "stream": True}
    with httpx.stream("POST", f"{url}/v1/completions", json=request, timeout=60) as response:
        up.send_signal(signal.SIGINT)
        events = response.read().decode()
    assert '"finish_reason":"length"' in events
    assert up.wait() == 0
    assert not any(map(is_alive, family))


def test_a_vllm_serve_line_and_its_config_file_take_effect(cluster):
    machine = cluster(nats=False)
    (machine.folder / "tools.jinja").write_text(tool_model.TEMPLATE)
    (machine.folder / "serve.yaml").write_text(
        "model: not/this-one\nchat-template: tools.jinja\nmax_model_len: 999\napi-key: [hush-1, hush-2]\n"
        "exclude-tools-when-tool-choice-none: true\n"
    )
    line = (
        "--config serve.yaml --enable-auto-tool-choice --default-chat-template-kwargs.enable_thinking false"
    )
    up = start_up(machine, *line.split())
    url = wait_for_url(up)
    assert not any("hush" in " ".join(child.cmdline()) for child in descendants(up))
    assert httpx.get(f"{url}/v1/models").status_code == 401
    assert httpx.get(f"{url}/v1/models", headers={"x-api-key": "hush"}).status_code == 401
    with httpx.Client(base_url=url, headers={"authorization": "Bearer hush-2"}, timeout=60) as client:

        def prompt(choice):
            tools = [{"type": "function", "function": {"name": "weather"}}]
            body = {"model": "smol", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
            body |= {"tools": tools, "tool_choice": choice, "return_token_ids": True}
            ids = client.post("/v1/chat/completions", json=body).json()["prompt_token_ids"]
            return client.post("/detokenize", json={"tokens": ids}).json()["prompt"]

        assert client.get("/v1/models").json()["data"][0]["max_model_len"] == 999
        assert prompt("auto").endswith("<think></think>")
        assert "weather" in prompt("auto") and "weather" not in prompt("none")


async def test_two_ups_run_apart_and_stored_data_outlasts_a_run(cluster):
    machine = cluster(nats=False)
    first = start_up(machine)
    first_bus = nats_url(first)
    second = start_up(machine)
    assert wait_for_url(first) != wait_for_url(second)
    assert first_bus != nats_url(second)

    async with await nats.connect(first_bus) as bus:
        bucket = await bus.jetstream().create_key_value(bucket="kept")
        await bucket.put("key", b"value")
    first.terminate()
    assert first.wait() == 0

    again = start_up(machine)
    async with await nats.connect(nats_url(again)) as bus:
        bucket = await bus.jetstream().key_value("kept")
        assert (await bucket.get("key")).value == b"value"


def test_up_joins_a_given_bus_and_a_dead_worker_ends_everything(cluster):
    bus = cluster()
    admin_port = next(port for port in iter(free_port, None) if is_free(port + 1))
    up = start_up(bus, "--nats", bus.nats_url, "--admin-port", admin_port)
    wait_for_url(up)
    assert try_get(f"http://127.0.0.1:{admin_port}/ready")
    assert try_get(f"http://127.0.0.1:{admin_port + 1}/ready")
    family = descendants(up)
    assert "nats-server" not in [each.name() for each in family]

    next(each for each in family if "worker" in each.cmdline()).kill()
    assert up.wait() == 1
    assert up.log.splitlines()[-1] == "tokenbus up: worker 1 was ended by signal 9"
    assert not any(map(is_alive, family))


@pytest.mark.parametrize("level", ["info", "debug"])
def test_a_workers_other_output_waits_for_its_failure_except_at_debug_level(cluster, monkeypatch, level):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    noise = " tokenbus_worker.engines.sim.engine\n"
    up = start_up(cluster(nats=False), "--log-level", level)
    wait_for_url(up)
    assert "is serving smol" in up.log
    assert (noise in up.log) == (level == "debug")
    next(each for each in descendants(up) if "worker" in each.cmdline()).kill()
    assert up.wait() == 1
    assert noise in up.log


def test_the_last_line_says_why_a_worker_could_not_start(cluster, tmp_path):
    up = start_up(cluster(nats=False), "--chat-template", tmp_path / "missing.jinja")
    assert up.wait() == 1
    assert re.fullmatch(r".*worker 1 exited with status 1: .*missing\.jinja.*", up.log.splitlines()[-1])


def test_a_busy_port_is_reported_before_anything_starts(cluster):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        up = start_up(cluster(nats=False), "--port", port)
        assert up.wait() == 1
    assert up.log == f"tokenbus up: cannot listen on 127.0.0.1:{port} (--port): Address already in use\n"


def is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
