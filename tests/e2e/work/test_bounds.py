"""The size cap and the lifetimes, on a small store with a frontend whose clock for them runs fast."""

import asyncio
import sys

import httpx
import openai
import pytest

from tests.support import tool_model
from tests.support.cluster import Cluster
from tests.support.keys import bearer, entry, secret_of
from tests.support.processes import wait_until
from tests.support.work import (
    begin_batch,
    chat_line,
    client_of,
    ended_batch,
    ended_response,
    jsonl,
    report_of,
    results_of,
)

MIB = 2**20
HURRIED = """
from tokenbus_frontend.pipeline import work
work.WINDOW_SECONDS = 4
from tokenbus_frontend.dialects.responses.background import record
record.LINGER_SECONDS = 1
from tokenbus_frontend.store import journals, queue
journals._FIRST_SWEEP_SECONDS = 1
queue._MOST_FOR_A_KEY["response"] = (2, "unfinished background responses")
import tokenbus.__main__
"""
ENDLESS = {"model": "m", "input": "Go on", "max_output_tokens": 8000, "background": True}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("small"), jetstream=True) as cluster:
        keys = cluster.folder / "keys.toml"
        keys.write_text(entry("free") + entry("other"))
        options = ["--sim-step-ms", 10, "--max-num-seqs", 8, "--sim-abilities", "generate", "embed"]
        cluster.add_worker(*options, *tool_model.worker_arguments(cluster.folder), wait=False)
        options = ["--api-keys", keys, "--work-max-bytes", 8 * MIB, "--store-expiry-seconds", 8]
        cluster.add_frontend(*options, command=(sys.executable, "-c", HURRIED))
        cluster.wait_for_model("m", key=secret_of("free"))
        yield cluster
        print(cluster.logs())


def upload(client, size):
    return client.files.create(file=b"x" * size, purpose="batch")


def test_a_key_that_fills_its_share_leaves_room_for_another(small):
    client, other = client_of(small.frontend), client_of(small.frontend, "other")
    large = upload(client, 5 * MIB)
    with pytest.raises(openai.APIStatusError, match="--work-max-bytes") as refusal:
        upload(client, MIB)
    assert refusal.value.status_code == 413
    other.files.delete(upload(other, MIB).id)
    client.files.delete(large.id)
    client.files.delete(upload(client, MIB).id)


async def test_uploads_that_end_together_do_not_each_count_on_the_same_room(small):
    count, size = 40, 200_000
    part = b'--x\r\ncontent-disposition: form-data; name="%b"%b\r\n\r\n'
    head = part % (b"purpose", b"") + b"batch\r\n" + part % (b"file", b'; filename="a"')
    all_sent = asyncio.Barrier(count)

    async def form():
        yield head + b"x" * size
        await all_sent.wait()
        yield b"\r\n--x--\r\n"

    headers = bearer("free") | {"content-type": "multipart/form-data; boundary=x"}
    async with httpx.AsyncClient(base_url=small.frontend.url, headers=headers, timeout=60) as client:
        replies = await asyncio.gather(*[client.post("/v1/files", content=form()) for _ in range(count)])
        kept = [reply.json()["id"] for reply in replies if reply.is_success]
        for id in kept:
            await client.delete(f"/v1/files/{id}")
    assert {reply.status_code for reply in replies} == {200, 413}
    assert len(kept) * size <= 5.25 * MIB


def test_a_batch_whose_results_outgrow_the_share_keeps_them_and_names_the_rest(small):
    client, body = client_of(small.frontend), {"model": "m", "input": ["Hi"] * 16}
    lines = [{"custom_id": str(number), "body": body} for number in range(100)]
    ballast = upload(client, 4 * MIB)
    batch = ended_batch(client, begin_batch(client, lines, "/v1/embeddings"))
    output, errors = results_of(client, batch)
    assert (batch.status, batch.errors.data[0].code, bool(output)) == ("failed", "storage_full", True)
    assert {each["error"]["code"] for each in errors.values()} == {"storage_full"}
    # A key may fill three quarters of 7 MiB, however many results end at once.
    assert ballast.bytes + client.files.retrieve(batch.output_file_id).bytes <= 5.25 * MIB
    for id in (batch.output_file_id, batch.error_file_id, ballast.id):
        client.files.delete(id)
    assert report_of(small, "status")["work"]["stored_bytes"] < MIB / 8


def test_lists_of_lines_that_were_left_out_cannot_fill_the_store(small):
    client, other = client_of(small.frontend), client_of(small.frontend, "other")
    body = {"model": "m", "prompt": "Go on", "max_tokens": 8000}
    lines = jsonl({"custom_id": f"{number:0900}", "body": body} for number in range(1000))
    file = client.files.create(file=lines, purpose="batch").id
    fields = {"input_file_id": file, "endpoint": "/v1/completions", "completion_window": "24h"}
    batches = [ended_batch(client, each) for each in [client.batches.create(**fields) for _ in range(8)]]
    assert {each.status for each in batches} == {"expired"}
    assert {each.errors.data[0].code for each in batches if each.errors} == {"storage_full"}
    other.files.delete(upload(other, MIB // 4).id)
    wait_until(lambda: report_of(small, "status")["work"]["stored_bytes"] < MIB / 8, "the sweeps")


def test_work_ends_with_its_window_and_all_is_removed_after_its_lifetime(small):
    client = client_of(small.frontend)
    first, second = [client.responses.create(**ENDLESS).id for _ in range(2)]
    with pytest.raises(openai.RateLimitError, match="2 unfinished background responses"):
        client.responses.create(**ENDLESS)
    messages = [{"role": "user", "content": "Go on"}]
    batch = ended_batch(client, begin_batch(client, [chat_line(n, messages=messages) for n in range(50)]))
    assert batch.status == "expired"
    assert {each["error"]["code"] for each in results_of(client, batch)[1].values()} == {"batch_expired"}
    assert "did not end within 4 s" in ended_response(client, second).error.message

    def stream_is_gone():
        try:
            list(client.responses.retrieve(first, stream=True))
        except openai.APIError as error:
            return error.code == "response_not_found"

    wait_until(stream_is_gone, "the stream to expire")
    assert client.responses.retrieve(first).status == "failed"
    wait_until(lambda: report_of(small, "status")["work"]["stored_bytes"] == 0, "the sweeps")
    assert (list(client.files.list()), list(client.batches.list())) == ([], [])
