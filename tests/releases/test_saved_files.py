"""What the release stored, and the files that it took, mean the same today."""

import json
import subprocess

import pytest

from tests.support import tool_model
from tests.support.responses import WEATHER, http, summary
from tests.support.tool_model import script
from tokenbus_frontend.edge.keys import parse_keys

KEYS = {
    "Zoë's team": [],
    "other-models": ["--models", "first", "second"],
    "requests": ["--requests-per-minute", "1"],
    "tokens": ["--tokens-per-minute", "1", "--max-concurrent", "3"],
}
TEMPLATE = {
    "model": "old",
    "max_completion_tokens": 90,
    "min_tokens": 2,
    "temperature": 0.25,
    "top_p": 0.5,
    "top_k": 7,
    "min_p": 0.125,
    "seed": 11,
    "presence_penalty": 0.75,
    "frequency_penalty": -0.5,
    "repetition_penalty": 1.5,
    "stop": "HALT",
}
FORMAT = {
    "version": 1,
    "fields": {
        "thinking": {"open": "<muse>", "close": "</muse>", "content": "text"},
        "tool_calls": {
            "open": "<é>",
            "close": "</é>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": "{content}"},
            "tokenbus": {
                "write": {"begin": '<é>{"name": "NAME", "arguments": ', "end": "}</é>", "trigger": "<é>"}
            },
        },
    },
}
QUESTION = script('<muse>Hm, é.</muse>Wait.<é>{"name": "weather", "arguments": {"city": "Köln"}}</é>')
OUTPUT = [("reasoning", "Hm, é."), ("message", "Wait."), ("function_call", '{"city": "Köln"}')]


@pytest.fixture(scope="module")
def secrets(bus, versions):
    add = [*versions["old"].command, "keys", "add"]
    return {
        name: subprocess.check_output(
            [*add, name, "--api-keys", bus.folder / "keys.toml", *options], text=True
        ).strip()
        for name, options in KEYS.items()
    }


@pytest.fixture(scope="module")
def frontends(bus, versions, secrets):
    """A frontend and a worker of each version, given the same files. The models are "old" and "new"."""
    template, formats, chat = (bus.folder / name for name in ("template.json", "format.json", "chat.jinja"))
    template.write_text(json.dumps(TEMPLATE))
    formats.write_text(json.dumps(FORMAT))
    chat.write_text(tool_model.TEMPLATE)
    for_worker = ["--chat-template", chat, "--reasoning-parser", formats, "--tool-call-parser", formats]
    for_worker += ["--sim-step-ms", 0, "--sim-cache-tokens", 0]
    for_frontend = [
        "--api-keys",
        bus.folder / "keys.toml",
        "--request-template",
        template,
        "--enable-log-requests",
    ]
    for age, version in versions.items():
        bus.add_worker(*for_worker, name=age, command=version.command, wait=False)
        bus.add_frontend(*for_frontend, command=version.command, wait=False)
    for (age, version), worker, frontend in zip(versions.items(), bus.workers, bus.frontends, strict=True):
        version.assert_runs(worker)
        version.assert_runs(frontend)
        bus.wait_for_model(age, key=secrets["Zoë's team"])
    return dict(zip(versions, bus.frontends, strict=True))


@pytest.fixture
def ask(frontends, secrets):
    """A POST if there is a body, else a GET."""

    def ask(age, path="", *, key="Zoë's team", status=200, **body):
        headers = {"authorization": f"Bearer {secrets.get(key, key)}"}
        url = f"{frontends[age].url}/v1/responses{path}"
        reply = http.request("POST" if body else "GET", url, json=body or None, headers=headers)
        assert reply.status_code == status, reply.text
        return reply

    return ask


@pytest.mark.parametrize(("writer", "reader"), [("old", "new"), ("new", "old")])
def test_a_stored_conversation_opens_whole_and_goes_on(ask, writer, reader):
    first = ask(writer, input=QUESTION, tools=[WEATHER], instructions="Be brief.", metadata={"é": "1"}).json()
    result = {
        "type": "function_call_output",
        "call_id": first["output"][2]["call_id"],
        "output": script("Sun."),
    }
    second = ask(writer, input=[result], previous_response_id=first["id"], tools=[WEATHER]).json()

    for stored in (first, second):
        assert ask(reader, f"/{stored['id']}").json() == stored
    items = [ask(age, f"/{second['id']}/input_items?order=asc").json() for age in (writer, reader)]
    assert items[0] == items[1]
    history = [("message", QUESTION), *OUTPUT, ("function_call_output", script("Sun."))]
    assert list(map(summary, items[1]["data"])) == history
    third = [
        ask(age, input=script("Yes."), previous_response_id=second["id"]).json() for age in (writer, reader)
    ]
    assert third[0]["usage"]["input_tokens"] == third[1]["usage"]["input_tokens"]
    ask(reader, f"/{first['id']}", key="other-models", status=404)


def test_a_key_file_keeps_its_keys_and_their_models_and_limits(bus, ask):
    ask("new", input="Hello", key="tb-unknown", status=401)
    ask("new", model="old", input="Hello", key="other-models", status=404)
    for unit in ("requests", "tokens"):
        ask("new", input="Hello", key=unit)
        assert f"1 {unit[:-1]} per minute" in ask("new", input="Hello", key=unit, status=429).text
    keys = parse_keys((bus.folder / "keys.toml").read_bytes()).values()
    assert {key.name: key.max_concurrent for key in keys} == dict.fromkeys(KEYS) | {"tokens": 3}


@pytest.mark.parametrize("age", ["old", "new"])
def test_a_request_template_fills_in_every_one_of_its_values(ask, frontends, age):
    assert ask(age, input="Hello").json()["usage"]["output_tokens"] == 90
    reply = ask(age, input=script("Up to HALT and no further")).json()
    assert (reply["model"], summary(reply["output"][0])) == ("old", ("message", "Up to "))
    logged = frontends[age].log.rpartition("Received request")[2]
    for key in TEMPLATE.keys() - {"model", "max_completion_tokens", "stop"}:
        assert f"{key}={TEMPLATE[key]}" in logged


def test_a_format_file_splits_reasoning_and_calls_whichever_version_reads_it(ask):
    for frontend in ("old", "new"):
        for worker in ("old", "new"):
            reply = ask(frontend, model=worker, input=QUESTION, tools=[WEATHER]).json()
            assert list(map(summary, reply["output"])) == OUTPUT, (frontend, worker)
