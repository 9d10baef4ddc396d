"""What `tokenbus up` tells the user: how loading goes, and then how to make a request."""

import contextlib
import http.client
import json
import shlex
import time
import urllib.request
from collections.abc import Sequence
from typing import Any

from tokenbus.up.first_request import first_request
from tokenbus.up.ports import local_url
from tokenbus_frontend.settings import FrontendSettings

REPORT_SECONDS = 10

# Our own children are never behind the user's proxy.
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def say(text: str) -> None:
    # After a hang-up there is no terminal, and the children still have to be stopped.
    with contextlib.suppress(OSError):
        print(f"tokenbus: {text}", flush=True)


class Progress:
    def __init__(self, name: str, frontend: FrontendSettings, worker_urls: Sequence[str]) -> None:
        self._name = name
        self._frontend_url = local_url(frontend.host, frontend.port)
        self._admin_url = local_url(frontend.admin_host, frontend.admin_port or 0)
        self._needs_key = bool(frontend.api_keys or frontend.api_key)
        self._model: dict[str, Any] = {}
        self._workers = len(worker_urls)
        self._loading = list(worker_urls)
        self._started = self._reported = time.monotonic()

    def is_ready(self) -> bool:
        self._loading = [url for url in self._loading if _request(f"{url}/ready") is None]
        if not self._loading and self._is_listed():
            return True
        now = time.monotonic()
        if now - self._reported >= REPORT_SECONDS:
            self._reported = now
            ready = f"{self._workers - len(self._loading)} of {self._workers} worker(s) ready"
            say(f"loading {self._name}: {now - self._started:.0f} s, {ready}")
        return False

    def announce(self, status_command: Sequence[str]) -> None:
        say(
            f"ready after {time.monotonic() - self._started:.0f} s, serving {self._name} at "
            f"{self._frontend_url}/v1. Try:\n\n  {self._curl_line()}\n  {shlex.join(status_command)}\n\n"
            f"  Console: {self._frontend_url}/console\n  Fleet:   {self._admin_url}/fleet\n\n"
            "Ctrl-C stops everything."
        )

    def _is_listed(self) -> bool:
        """Asks the admin port, which needs no API key."""
        report = _request(f"{self._admin_url}/fleet.json")
        models = json.loads(report)["models"] if report else []
        self._model = next((model for model in models if model["name"] == self._name), {})
        return bool(self._model.get("workers"))

    def _curl_line(self) -> str:
        route, arguments = first_request(self._model)
        line = shlex.join(["curl", f"{self._frontend_url}/v1/{route}", *arguments])
        return f'{line} -H "Authorization: Bearer $KEY"' if self._needs_key else line


def _request(url: str) -> bytes | None:
    """The body of a successful answer, else None."""
    try:
        with _opener.open(url, timeout=1) as response:
            return bytes(response.read())
    except (OSError, http.client.HTTPException):
        return None
