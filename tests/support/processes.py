"""Real processes for tests: free ports, log files, polling and signals."""

import os
import secrets
import signal
import socket
import subprocess
import time

import httpx

from tokenbus_protocol.process.reaper import signal_group

DEADLINE_SECONDS = 120
_LANE = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
# No other test process uses these, nor do outgoing connections, so each is free until its server binds it.
PORTS = range(12000 + _LANE, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_ports_given = set()
_probe_client = httpx.Client(timeout=5, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


def free_port():
    while True:
        port = secrets.choice(PORTS)
        with socket.socket() as listener:
            try:
                listener.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_until(condition, what="the condition", timeout=DEADLINE_SECONDS):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.05)
    return value


def try_get(url, headers=None):
    """The response if it is a 200, else None."""
    try:
        response = _probe_client.get(url, headers=headers)
    except httpx.TransportError:
        return None
    return response if response.status_code == 200 else None


class Process:
    """A child in its own process group, with its output in a file."""

    def __init__(self, command, log_path, *, env=None, cwd=None, url=None, admin_url=None):
        self.name = log_path.stem
        self.log_path = log_path
        self.url = url
        self.admin_url = admin_url
        # Importing TRL sets the second for the rest of this process.
        withheld = ("TOKENBUS_", "VLLM_LOGGING_LEVEL")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(withheld)}
        with log_path.open("ab") as log:
            self._popen = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env={**inherited, "PYTHONUNBUFFERED": "1", **(env or {})},
                cwd=cwd,
                start_new_session=True,
            )
        self.pid = self._popen.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def running(self):
        return self._popen.poll() is None

    def send_signal(self, number):
        self._popen.send_signal(number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        """SIGKILL this process alone, as a crash would: its children are left to notice."""
        self.send_signal(signal.SIGKILL)
        self.wait()

    def freeze(self):
        signal_group(self.pid, signal.SIGSTOP)

    def thaw(self):
        signal_group(self.pid, signal.SIGCONT)

    def wait(self, timeout=DEADLINE_SECONDS):
        """Wait for the exit, and return its code."""
        try:
            return self._popen.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"{self.name} still runs after {timeout} s\n{self.log_tail()}") from None

    def wait_until(self, condition, what, timeout=DEADLINE_SECONDS):
        """Poll while this process lives. A failure shows its log."""

        def holds():
            was_running = self.running
            value = condition()
            if not value and not was_running:
                raise RuntimeError(f"{self.name} exited with {self.wait()} before {what}\n{self.log_tail()}")
            return value

        try:
            return wait_until(holds, what, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.log_tail()}") from None

    def wait_ready(self, timeout=DEADLINE_SECONDS):
        self.wait_until(lambda: try_get(f"{self.admin_url}/ready"), "readiness", timeout)
        return self

    def wait_for_log(self, text, timeout=DEADLINE_SECONDS):
        self.wait_until(lambda: text in self.log, f"{text!r} in the log", timeout)

    def log_tail(self, lines=60):
        return "\n".join([f"--- {self.log_path} ---", *self.log.splitlines()[-lines:]])

    def close(self):
        signal_group(self.pid, signal.SIGKILL)
        self.wait()
