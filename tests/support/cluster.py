"""NATS, frontends and workers as real processes on loopback.

with Cluster(tmp_path) as cluster:
    worker = cluster.add_worker("--sim-step-ms", 5)
    frontend = cluster.add_frontend("--enable-log-outputs")
    cluster.wait_for_model("smol")
    httpx.post(f"{frontend.url}/v1/completions", json={"model": "smol", "prompt": "Hello"})
"""

import socket
import sys
import tempfile
from pathlib import Path
from typing import get_args

from tests.support.hub import SMOL, download_model
from tests.support.processes import DEADLINE_SECONDS, Process, free_port, try_get
from tokenbus.up.nats_binary import find_nats_server
from tokenbus_protocol.process.reaper import Reaper
from tokenbus_worker.settings import Ability

TOKENBUS = (sys.executable, "-m", "tokenbus")
VLLM_DEADLINE_SECONDS = 900
ALL_ABILITIES = get_args(Ability)


class Cluster:
    """Entering starts NATS, unless `nats=False`. Leaving kills every process and its children."""

    def __init__(self, folder=None, *, nats=True, jetstream=False, max_payload=None, max_file_store=None):
        self.folder = Path(folder or tempfile.mkdtemp(prefix="tokenbus-"))
        self.folder.mkdir(parents=True, exist_ok=True)
        self.jetstream = jetstream
        self.max_payload = max_payload
        self.max_file_store = max_file_store
        self.nats_port = free_port()
        self.nats_url = f"nats://127.0.0.1:{self.nats_port}"
        self.nats = None
        self.frontends = []
        self.workers = []
        self.processes = []
        self._starts_nats = nats

    def __enter__(self):
        self._reaper = Reaper()
        try:
            if self._starts_nats:
                self.start_nats()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.close()
            self._reaper.forget(process.pid)
        self._reaper.close()

    @property
    def frontend(self):
        return self.frontends[0]

    @property
    def worker(self):
        return self.workers[0]

    @property
    def url(self):
        """The first frontend's address, without /v1."""
        return self.frontend.url

    def spawn(self, name, *command, **details):
        """Run any command under this cluster's logs and clean-up."""
        process = Process(command, self.folder / f"{name}-{len(self.processes)}.log", **details)
        self.processes.append(process)
        self._reaper.watch(process.pid)
        return process

    def start_nats(self):
        config = self.folder / "nats.conf"
        config.write_text(self._nats_configuration(f"127.0.0.1:{self.nats_port}", self.folder / "jetstream"))
        self.nats = self.spawn("nats", find_nats_server(), "--config", config, url=self.nats_url)
        self.nats.wait_until(self._nats_greets, "NATS to accept clients")
        return self.nats

    def stop_nats(self):
        self.nats.kill()

    def restart_nats(self):
        """On the same port and with the same stored data."""
        self.stop_nats()
        return self.start_nats()

    def add_frontend(self, *arguments, wait=True, env=None, command=TOKENBUS):
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        frontend = self._add("frontend", command, ["--port", port, *arguments], env=env, url=url)
        self.frontends.append(frontend)
        return frontend.wait_ready() if wait else frontend

    def add_worker(
        self, *arguments, model=SMOL, engine="sim", name="smol", wait=True, env=None, command=TOKENBUS
    ):
        """Serve `model` as `name`, unless that is None or the arguments hold --served-model-name."""
        if model == SMOL:
            download_model(model)
        own = ["--model", model, "--engine", engine]
        if name and "--served-model-name" not in arguments:
            own += ["--served-model-name", name]
        # Left to itself each engine takes an eighth of the free memory, and some tests run four.
        if engine == "vllm" and "--kv-cache-memory-bytes" not in arguments:
            own += ["--kv-cache-memory-bytes", 2**30]
        offline = {"HF_HUB_OFFLINE": "1"} if model == SMOL or Path(model).is_dir() else {}
        worker = self._add("worker", command, [*own, *arguments], env={**offline, **(env or {})})
        self.workers.append(worker)
        deadline = VLLM_DEADLINE_SECONDS if engine == "vllm" else DEADLINE_SECONDS
        return worker.wait_ready(deadline) if wait else worker

    def wait_for_model(self, name="smol", timeout=DEADLINE_SECONDS, key=None):
        """Wait until every living frontend lists the model. One with --api-keys needs a `key`."""
        for frontend in self.frontends:
            if frontend.running:
                frontend.wait_until(lambda url=frontend.url: name in listed_models(url, key), name, timeout)

    def logs(self):
        return "\n".join(process.log_tail() for process in self.processes)

    def _add(self, role, command, arguments, **details):
        admin_port = free_port()
        shared = ["--nats", self.nats_url, "--admin-port", admin_port]
        admin_url = f"http://127.0.0.1:{admin_port}"
        return self.spawn(role, *command, role, *shared, *arguments, admin_url=admin_url, **details)

    def _nats_configuration(self, address, store):
        lines = [f"listen: {address}", 'write_deadline: "2s"']
        if self.max_payload:
            lines.append(f"max_payload: {self.max_payload}")
        if self.jetstream:
            limit = f", max_file_store: {self.max_file_store}" if self.max_file_store else ""
            lines.append(f'jetstream {{ store_dir: "{store}"{limit} }}')
        return "\n".join(lines) + "\n"

    def _nats_greets(self):
        try:
            with socket.create_connection(("127.0.0.1", self.nats_port), timeout=5) as connection:
                return connection.recv(4) == b"INFO"
        except OSError:
            return False


def listed_models(url, key=None):
    response = try_get(f"{url}/v1/models", {"authorization": f"Bearer {key}"} if key else None)
    models = response.json()["data"] if response else []
    # The last release lists only those with a worker, and does not say so.
    return [model["id"] for model in models if model.get("has_worker", True)]
