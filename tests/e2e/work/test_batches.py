"""Files and batches, as the openai SDK uses them."""

import codecs
import json

import httpx
import openai
import psutil
import pytest
from openai.types import Batch, FileObject

from tests.support.keys import bearer
from tests.support.processes import wait_until
from tests.support.responses import comparable
from tests.support.scrapes import Scrape
from tests.support.work import (
    CHAT,
    begin_batch,
    chat_line,
    client_of,
    ended_batch,
    holder_of,
    jsonl,
    report_of,
    results_of,
    spent_by,
)

BODIES = {
    CHAT: {
        "messages": [{"role": "user", "content": "Hi"}],
        "max_tokens": 300,
        "logprobs": True,
        "top_logprobs": 20,
    },
    "/v1/completions": {"prompt": ["Hi", "Ho"], "max_tokens": 5, "n": 2},
    "/v1/responses": {"input": "Hi", "max_output_tokens": 5},
    "/v1/embeddings": {"input": ["Hi", "Ho"]},
}
CLEAN = jsonl(map(chat_line, range(3)))


def text_of(result):
    return result["response"]["body"]["choices"][0]["message"]["content"]


def slow_lines(count):
    messages = [{"role": "user", "content": "Go on"}]
    return [chat_line(number, messages=messages, max_tokens=40) for number in range(count)]


@pytest.mark.parametrize("endpoint", BODIES)
def test_a_line_gets_what_its_route_gives(site, endpoint):
    first, second = map(client_of, site.frontends)
    body = {"model": "m", "temperature": 0, **BODIES[endpoint]}
    lines = [{"custom_id": name, "method": "POST", "url": endpoint, "body": body} for name in ("a", "é\n")]
    batch = ended_batch(second, begin_batch(first, lines, endpoint, metadata={"run": "1"}))
    Batch.model_validate(batch.to_dict(), strict=True)
    assert (batch.status, batch.model, batch.metadata, batch.error_file_id) == (
        "completed",
        "m",
        {"run": "1"},
        None,
    )
    direct = httpx.post(site.url + endpoint, json=body, headers=bearer("free"), timeout=60).json()
    for result in results_of(second, batch)[0].values():
        varying = {"created": 0, "service_tier": None}
        assert comparable(result["response"]["body"] | varying) == comparable(direct | varying)
    assert batch.usage.total_tokens == 2 * direct["usage"]["total_tokens"]


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN,
        codecs.BOM_UTF8 + b"\r\n" + CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b"\n\n \t\n"),
        CLEAN.rstrip(),
    ],
    ids=["BOM", "BOM and CRLF", "CR", "blank lines", "no last newline"],
)
def test_a_file_as_editors_save_it_is_an_ordinary_file(site, content):
    client = client_of(site.frontend)
    batch = ended_batch(client, begin_batch(client, content))
    output, _ = results_of(client, batch)
    assert {id: text_of(each) for id, each in output.items()} == {f"id-{n}": f"Answer {n}" for n in range(3)}
    assert client.files.content(batch.input_file_id).content == content


def test_bad_lines_are_named_by_number_and_nothing_runs(site):
    client = client_of(site.frontend, "narrow")
    good = chat_line(0, model="agent")
    lines = [
        good,
        good,
        {"body": {}},
        good | {"custom_id": "b", "url": "/v1/embeddings"},
        chat_line(1, model="agent", stream=True),
        chat_line(2, model="m"),
        [],
    ]
    batch = ended_batch(client, begin_batch(client, jsonl(lines) + b'\n{"cut": \n\xff\n'))
    assert (batch.status, batch.output_file_id, batch.error_file_id) == ("failed", None, None)
    causes = {
        2: "same as on line 1",
        3: "`custom_id` is required",
        4: "the batch is for /v1/chat/completions",
        5: "`body.stream`",
        6: "'m' does not exist",
        7: "JSON object",
        9: "Invalid JSON",
        10: "UTF-8",
    }
    assert [each.line for each in batch.errors.data] == list(causes)
    assert [each for each in batch.errors.data if causes[each.line] not in each.message] == []
    assert spent_by(site, "narrow") == (0, 0)


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"\n \n", "empty_file"),
        (jsonl({"custom_id": str(number), "body": {}} for number in range(50_001)), "too_many_lines"),
        (b"x" * (32 * 2**20 + 1), "line_too_long"),
    ],
    ids=["blank", "50,001 lines", "a long line"],
)
def test_a_file_past_a_limit_fails_its_batch(site, content, code):
    client = client_of(site.frontend)
    batch = ended_batch(client, begin_batch(client, content))
    assert (batch.status, [each.code for each in batch.errors.data]) == ("failed", [code])


def test_a_request_that_is_refused_goes_to_the_error_file_and_the_rest_is_charged_once(site):
    client = client_of(site.frontend, "charged")
    batch = ended_batch(client, begin_batch(client, [chat_line(0), chat_line(1, top_p=7), chat_line(2)]))
    output, errors = results_of(client, batch)
    assert (batch.status, sorted(output), errors["id-1"]["line"]) == ("completed", ["id-0", "id-2"], 2)
    refusal = errors["id-1"]["response"]
    assert (refusal["status_code"], refusal["body"]["error"]["param"]) == (400, "top_p")
    assert spent_by(site, "charged") == (2, batch.usage.total_tokens)

    def records():
        logged = [
            json.loads(line) for log in site.folder.glob("usage-*") for line in log.read_text().splitlines()
        ]
        return {each["request_id"]: each["status"] for each in logged if each["key"] == "charged"}

    expected = {each["id"]: each["response"]["status_code"] for each in (output | errors).values()}
    wait_until(lambda: records() == expected, "a usage record for each line")


@pytest.mark.parametrize("fault", ["kill", "terminate", "freeze"])
def test_each_line_is_answered_and_charged_once_whatever_befalls_its_frontend(site, fault):
    before = spent_by(site, "killed")
    batch = begin_batch(client_of(site.frontend, "killed"), slow_lines(600))
    victim = holder_of(site, "batch")
    [survivor] = [each for each in site.frontends if each is not victim]
    client = client_of(survivor, "killed")
    wait_until(lambda: client.batches.retrieve(batch.id).request_counts.completed > 50)
    getattr(victim, fault)()
    try:
        survivor.wait_for_log(f"{batch.id}: resumed")
    finally:
        victim.thaw() if fault == "freeze" else victim.wait()
    batch = ended_batch(client, batch)
    output, errors = results_of(client, batch)
    tokens = sum(each["response"]["body"]["usage"]["total_tokens"] for each in output.values())
    assert (batch.status, len(output), errors, batch.usage.total_tokens) == ("completed", 600, {}, tokens)
    wait_until(lambda: spent_by(site, "killed") == (before[0] + 600, before[1] + tokens), "one charge each")


def test_a_cancelled_batch_keeps_its_answers_and_names_the_rest(site):
    first, second = [client_of(each, "pair") for each in site.frontends]
    batch = begin_batch(first, slow_lines(1200))
    wait_until(lambda: second.batches.retrieve(batch.id).request_counts.completed > 5)
    status = report_of(site, "status")
    assert status["work"]["batches"] == 1
    assert status["models"]["m"]["running"] <= 1, "three quarters of the key's max_concurrent"
    beside = first.responses.create(model="m", input="The batch leaves room for this", max_output_tokens=1)
    with pytest.raises(openai.BadRequestError, match="still reading"):
        first.files.delete(batch.input_file_id)
    holder = holder_of(site, "batch")
    assert second.batches.cancel(batch.id).status == "cancelling"
    batch = ended_batch(first, batch)
    output, errors = results_of(first, batch)
    assert (batch.status, len(output) > 5) == ("cancelled", True)
    assert {each["error"]["code"] for each in errors.values()} == {"batch_cancelled"}
    charge = (len(output) + 1, batch.usage.total_tokens + beside.usage.total_tokens)
    wait_until(lambda: spent_by(site, "pair") == charge, "the charge")
    holder.wait_until(
        lambda: Scrape(holder).total("tokenbus_work_total", kind="batch", event="cancelled"), "a count"
    )


def test_a_batch_stops_at_its_keys_budget(site):
    client = client_of(site.frontend, "poor")
    batch = ended_batch(client, begin_batch(client, slow_lines(200)))
    _, errors = results_of(client, batch)
    assert {each["response"]["body"]["error"]["code"] for each in errors.values()} == {"insufficient_quota"}
    assert 1900 <= batch.usage.total_tokens <= 2200
    assert ended_batch(client, begin_batch(client, slow_lines(1))).request_counts.failed == 1


def test_a_batch_stops_when_its_key_is_revoked(site):
    batch = begin_batch(client := client_of(site.frontend, "revoked"), slow_lines(5000))
    wait_until(lambda: client.batches.retrieve(batch.id).request_counts.completed)
    holder, keys = holder_of(site, "batch"), site.keys.read_text()
    site.keys.write_text(keys.replace('"revoked"', '"renamed"'))
    try:
        holder.wait_for_log(f"{batch.id}: completed")
    finally:
        site.keys.write_text(keys)
    wait_until(lambda: httpx.get(f"{site.url}/v1/batches/{batch.id}", headers=bearer("revoked")).is_success)
    _, errors = results_of(client, client.batches.retrieve(batch.id))
    assert {each["response"]["status_code"] for each in errors.values()} == {401}


def test_files_and_batches_are_listed_and_deleted_by_their_key_alone(site):
    client, other = client_of(site.frontend, "lister"), client_of(site.frontends[1], "other")
    batches = [ended_batch(client, begin_batch(client, [chat_line(0), chat_line(1, n=0)])) for _ in range(3)]
    assert list(client.batches.list(limit=2)) == batches[::-1]
    inputs = [each.input_file_id for each in batches]
    assert [each.id for each in client.files.list(purpose="batch", order="asc", limit=2)] == inputs
    assert (list(other.files.list()), list(other.batches.list())) == ([], [])
    for call in (other.files.retrieve, other.files.content, other.files.delete):
        with pytest.raises(openai.NotFoundError):
            call(batches[0].output_file_id)
    for call in (other.batches.retrieve, other.batches.cancel):
        with pytest.raises(openai.NotFoundError):
            call(batches[0].id)
    with pytest.raises(openai.NotFoundError):
        other.batches.create(input_file_id=inputs[0], endpoint=CHAT, completion_window="24h")
    wait_until(lambda: report_of(site, "status")["work"]["batches"] == 0)
    deleted = 0
    for file in client.files.list(limit=2):
        FileObject.model_validate(file.to_dict(), strict=True)
        assert len(client.files.content(file.id).content) == file.bytes
        deleted += client.files.delete(file.id).deleted
    assert (deleted, list(client.files.list())) == (9, [])


def test_a_file_of_200_mb_passes_through_a_frontend_that_never_holds_it(site, tmp_path):
    path, client = tmp_path / "large.jsonl", client_of(site.frontend)
    with path.open("wb") as file:
        for number in range(200):
            file.write((b"%03d\n" % number) * 2**18)
    process = psutil.Process(site.frontend.pid)
    stored, before = (
        report_of(site, "status").get("work", {}).get("stored_bytes", 0),
        process.memory_info().rss,
    )
    peaks = []

    class Watched:
        def __init__(self, file):
            self.file = file

        def read(self, size):
            peaks.append(process.memory_info().rss)
            return self.file.read(size)

    with path.open("rb") as file:
        form = {"data": {"purpose": "batch"}, "files": {"file": ("large.jsonl", Watched(file))}}
        id = httpx.post(f"{site.url}/v1/files", **form, headers=bearer("free"), timeout=120).json()["id"]
    with path.open("rb") as file, client.files.with_streaming_response.content(id) as download:
        for piece in download.iter_bytes():
            assert piece == Watched(file).read(len(piece))
        assert file.read() == b""
    assert max(peaks) - before < 40 * 2**20
    client.files.delete(id)
    with path.open("ab") as file:
        file.write(b"\n")
    with pytest.raises(openai.APIStatusError, match="larger than 209715200 bytes"):
        client.files.create(file=path, purpose="batch")
    assert report_of(site, "status")["work"]["stored_bytes"] < stored + 2**20


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"purpose": "vision"}, "purpose"),
        ({"file": b""}, "file"),
        ({"expires_after": {"anchor": "created_at", "seconds": 5}}, "expires_after[seconds]"),
    ],
)
def test_a_bad_upload_names_its_field(site, fields, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        client_of(site.frontend).files.create(**{"file": CLEAN, "purpose": "batch"} | fields)
    assert refusal.value.param == param


def test_lifetimes_are_as_asked(site):
    client, hour = client_of(site.frontend), {"anchor": "created_at", "seconds": 3600}
    file = client.files.create(file=CLEAN, purpose="batch", expires_after=hour)
    batch = ended_batch(client, begin_batch(client, CLEAN, output_expires_after=hour))
    for each in (file, client.files.retrieve(batch.output_file_id)):
        assert each.expires_at - each.created_at == 3600
