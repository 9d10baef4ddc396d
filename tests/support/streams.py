"""A streamed completion, read in a thread, so that a test can act in mid-answer."""

import json

import httpx

from tests.support.processes import wait_until


class Stream:
    def __init__(self, pool, url, fields):
        self.choices = [[] for _ in range(fields.get("n", 1))]
        self.usage = None
        self.headers = {}
        self.reading = pool.submit(self._read, url, fields)

    def _read(self, url, fields):
        body = {
            "model": "smol",
            "stream": True,
            "stream_options": {"include_usage": True},
            "return_token_ids": True,
        }
        with httpx.stream(
            "POST", f"{url}/v1/completions", json=body | fields, timeout=300, trust_env=False
        ) as reply:
            assert reply.status_code == 200, reply.read()
            self.headers = reply.headers
            for line in reply.iter_lines():
                if line.startswith("data: {"):
                    chunk = json.loads(line[6:])
                    assert "error" not in chunk, chunk
                    self.usage = chunk.get("usage")
                    for choice in chunk["choices"]:
                        self.choices[choice["index"]].append(choice)

    def wait_for_chunks(self, count):
        wait_until(lambda: self.reading.done() or min(map(len, self.choices)) >= count, "tokens")

    def outcome(self):
        self.reading.result()
        return {
            "texts": ["".join(each["text"] for each in chunks) for chunks in self.choices],
            "ids": [[token for each in chunks for token in each["token_ids"]] for chunks in self.choices],
            "finishes": [chunks[-1]["finish_reason"] for chunks in self.choices],
            "usage": self.usage,
        }

    def logprobs(self):
        return [
            value
            for each in self.choices[0]
            if each.get("logprobs")
            for value in each["logprobs"]["token_logprobs"]
        ]
