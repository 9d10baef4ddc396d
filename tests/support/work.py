"""Background responses and batches, through the openai SDK."""

import json
import subprocess

import openai

from tests.support.cluster import TOKENBUS
from tests.support.keys import secret_of
from tests.support.processes import DEADLINE_SECONDS, wait_until
from tests.support.scrapes import Scrape

CHAT = "/v1/chat/completions"


def client_of(frontend, key="free"):
    return openai.OpenAI(base_url=f"{frontend.url}/v1", api_key=secret_of(key), max_retries=0, timeout=120)


def holder_of(cluster, kind):
    """The one frontend that runs work of this kind."""

    def holders():
        living = [each for each in cluster.frontends if each.running]
        return [each for each in living if Scrape(each).total("tokenbus_work_running", kind=kind)]

    return wait_until(lambda: len(found := holders()) == 1 and found[0], f"one frontend to hold the {kind}")


def ended_response(client, id):
    wait_until(lambda: client.responses.retrieve(id).status not in ("queued", "in_progress"), "its end")
    return client.responses.retrieve(id)


def resumed_events(client, seen):
    """Those that were seen and the rest, with no gap and no repeat."""
    id, after = seen[0].response.id, seen[-1].sequence_number
    events = [*seen, *client.responses.retrieve(id, stream=True, starting_after=after)]
    assert [each.sequence_number for each in events] == list(range(len(events)))
    return events


def as_dicts(events):
    return [event.to_dict() for event in events]


def chat_line(number, **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": f"[[[Answer {number}]]]"}], **fields}
    return {"custom_id": f"id-{number}", "method": "POST", "url": CHAT, "body": body}


def jsonl(lines):
    return b"".join(json.dumps(line).encode() + b"\n" for line in lines)


def begin_batch(client, content, endpoint=CHAT, **fields):
    data = content if isinstance(content, bytes) else jsonl(content)
    file = client.files.create(file=("requests.jsonl", data), purpose="batch")
    return client.batches.create(input_file_id=file.id, endpoint=endpoint, completion_window="24h", **fields)


def ended_batch(client, batch, timeout=DEADLINE_SECONDS):
    unfinished = ("validating", "in_progress", "cancelling")
    wait_until(lambda: client.batches.retrieve(batch.id).status not in unfinished, "the batch", timeout)
    return client.batches.retrieve(batch.id)


def results_of(client, batch):
    """The output and the errors, each by custom_id. Every line is in one of them, once."""
    files = [
        client.files.content(id).content if id else b"" for id in (batch.output_file_id, batch.error_file_id)
    ]
    output, errors = [list(map(json.loads, file.splitlines())) for file in files]
    counts = batch.request_counts
    assert (len(output), len(errors)) == (counts.completed, counts.failed)
    assert len({each["custom_id"] for each in output + errors}) == len(output + errors) == counts.total
    return [{each["custom_id"]: each for each in file} for file in (output, errors)]


def report_of(cluster, command):
    """Of `tokenbus status` or `tokenbus usage`."""
    line = [*TOKENBUS, command, "--nats", cluster.nats_url, "--json"]
    return json.loads(subprocess.run(line, capture_output=True, check=True, timeout=DEADLINE_SECONDS).stdout)


def spent_by(cluster, key):
    rows = [row for row in report_of(cluster, "usage")["usage"] if row["key"] == key]
    return sum(row["requests"] for row in rows), sum(row["total_tokens"] for row in rows)
