"""Clients that stream answers without pause or retry while a test restarts something."""

import json
import threading

import httpx

from tests.support.processes import DEADLINE_SECONDS, wait_until

# The short answers make many requests arrive just as a frontend stops listening.
_LENGTHS = (1, 1, 1, 1, 1, 1, 20, 100, 400)


class SteadyLoad:
    def __init__(self, url, key, model, lengths=_LENGTHS):
        self.completed = 0
        self.failures = []
        self._model = model
        self._client = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=DEADLINE_SECONDS,
            trust_env=False,
        )
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._ask_again_and_again, args=[each]) for each in lengths]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self._client.close()

    def wait_for_more(self, count=30):
        goal = self.completed + count
        wait_until(lambda: self.completed >= goal or self.failures, f"{count} more answers")

    def _ask_again_and_again(self, length):
        while not self._stop.is_set():
            try:
                self._ask(length)
                self.completed += 1
            except Exception as error:
                self.failures.append(error)
                return

    def _ask(self, length):
        body = {"model": self._model, "prompt": "Hello", "max_tokens": length, "ignore_eos": True}
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        response = self._client.post("/v1/completions", json=body | streamed)
        assert response.status_code == 200, response.text
        *_, last, end = [line for line in response.text.splitlines() if line.startswith("data: ")]
        assert end == "data: [DONE]", end
        assert json.loads(last.removeprefix("data: "))["usage"]["completion_tokens"] == length
