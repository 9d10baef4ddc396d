"""Work in format 1, as a frontend left it when it was killed. Its clock stood in the next century."""

import base64
import json
from pathlib import Path

import nats

from tests.support.work import client_of, ended_batch, ended_response, results_of

SAMPLE = json.loads(Path(__file__).with_name("version_1.json").read_text())


async def test_a_half_made_response_and_batch_are_finished(site):
    client = client_of(site.frontend, "earlier")
    # This makes the streams.
    client.files.delete(client.files.create(file=b"x", purpose="batch").id)
    async with await nats.connect(site.nats_url) as connection:
        for subject, data in SAMPLE["messages"]:
            await connection.jetstream().publish(subject, base64.b64decode(data))

    response = ended_response(client, SAMPLE["response"])
    assert (response.status, response.usage.output_tokens) == ("incomplete", 200)
    assert response.output_text.startswith(SAMPLE["text_so_far"])
    [batch] = client.batches.list()
    output, errors = results_of(client, ended_batch(client, batch))
    assert (sorted(output), sorted(errors)) == (["id-0", "id-2"], ["id-1"])
    assert output["id-0"]["response"]["body"]["id"] == SAMPLE["first_answer"]
    assert len(client.files.content(batch.input_file_id).content.splitlines()) == 3
