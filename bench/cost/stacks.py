"""A frontend with its own simulated workers: tokenbus's, Dynamo's or vLLM's."""

import hashlib
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from bench.cost.environments import Peers, Version
from tests.support.cluster import Cluster, listed_models
from tests.support.processes import Process, free_port, try_get
from tokenbus.up.nats_binary import find_nats_server

DYNAMO: Final = "Dynamo"
VLLM: Final = "vLLM"
MODEL = "smol"
# On workers with a long context, in a process of their own.
FAST_MODEL = "long"
# tokenbus is measured as a public endpoint: with metrics, and with a key whose limits count but never bind.
_KEY = "benchmark"
NOISY_KEY = "noisy"
_KEY_FILE = f"""[keys.benchmark]
sha256 = "{hashlib.sha256(_KEY.encode()).hexdigest()}"
requests_per_minute = 100_000_000
tokens_per_minute = 100_000_000_000
max_concurrent = 1_000_000

[keys.noisy]
sha256 = "{hashlib.sha256(NOISY_KEY.encode()).hexdigest()}"
"""
REQUEST_HEADERS = {"authorization": f"Bearer {_KEY}"}
# Runs what would be on another machine, and would otherwise take the frontend's core.
ELSEWHERE = ("nice", "-n", "19")

# The mocker's step while its cache is nearly empty, as a very large one keeps it.
_MOCKER_STEP_MS = 5.74
_MOCKER_SPEEDUP = 1_000_000


@dataclass
class Stack:
    name: str
    # vLLM has no bus.
    nats: Process | None
    frontend: Process
    port: int
    version: Version | None = None
    # Each process of workers, and the line that must be in its log so many times.
    workers: list[tuple[Process, str, int]] = field(default_factory=list)

    def wait_ready(self, model: str = MODEL) -> None:
        for process, line, count in self.workers:
            process.wait_until(lambda p=process, text=line, n=count: p.log.count(text) >= n, "its workers")
        self.frontend.wait_until(
            lambda: model in listed_models(self.frontend.url, _KEY), f"the model {model}"
        )


@dataclass
class Launcher:
    """Starts stacks without waiting for them. They end with the cluster."""

    cluster: Cluster
    model_folder: Path
    versions: list[Version]
    peers: Peers

    def tokenbus(self, step_ms: float, *worker_options: object, workers: int = 2) -> list[Stack]:
        """One of each version."""
        stacks = [self.frontend(version) for version in self.versions]
        for stack in stacks:
            self.add_workers(stack, workers, MODEL, "--sim-step-ms", step_ms, *worker_options)
        return stacks

    def frontend(self, version: Version) -> Stack:
        nats, port = self._nats(), free_port()
        command = [version.frontend_python, "-I", "-m", "tokenbus", "frontend", "--nats", nats.url]
        keys = self.cluster.folder / f"keys-{port}.toml"
        keys.write_text(_KEY_FILE)
        command += ["--port", port, "--admin-port", free_port(), "--api-keys", keys]
        frontend = self.cluster.spawn("tokenbus", *command, url=f"http://127.0.0.1:{port}")
        return Stack(version.name, nats, frontend, port, version)

    def add_workers(
        self, stack: Stack, count: int, name: str, *options: object, prefix: tuple[str, ...] = ()
    ) -> None:
        assert stack.version and stack.nats
        command = [*prefix, *stack.version.workers_python, stack.version.source / "bench/cost/workers.py"]
        command += [count, "--nats", stack.nats.url]
        command += ["--engine", "sim", "--model", self.model_folder, "--served-model-name", name, *options]
        process = self.cluster.spawn("simulator", *command, env={"HF_HUB_OFFLINE": "1"})
        stack.workers.append((process, " is serving ", count))

    def others(self, step_ms: float, *vllm_options: object) -> list[Stack]:
        """The peers that are not left out, with Dynamo once on each request plane."""
        planes = ("tcp", "nats") if self.peers.dynamo_python else ()
        dynamos = [self._dynamo(plane, step_ms) for plane in planes]
        return [self._vllm(step_ms, *vllm_options), *dynamos] if self.peers.vllm_program else dynamos

    def _vllm(self, step_ms: float, *options: object) -> Stack:
        port, handshake = free_port(), free_port()
        command: list[object] = [self.peers.vllm_program, "serve", self.model_folder]
        command += ["--served-model-name", MODEL, "--host", "127.0.0.1", "--port", port, "--api-key", _KEY]
        command += ["--data-parallel-size-local", 0, "--data-parallel-rpc-port", handshake]
        command += ["--disable-access-log", "--log-level", "WARNING", *options]
        url = f"http://127.0.0.1:{port}"
        frontend = self.cluster.spawn("vllm", *command, env={"HF_HUB_OFFLINE": "1"}, url=url)
        engine = [sys.executable, "-m", "bench.cost.stand_in_engine", handshake, step_ms, self.model_folder]
        self.cluster.spawn("stand-in", *engine)
        return Stack(VLLM, None, frontend, port)

    def _dynamo(self, plane: str, step_ms: float) -> Stack:
        nats, port = self._nats(), free_port()
        env = self._dynamo_environment(nats, port)
        shared = ["--discovery-backend", "file", "--request-plane", plane, "--event-plane", "nats"]
        command: list[object] = [self.peers.dynamo_python, "-I", "-m", "dynamo.frontend", *shared]
        command += ["--http-host", "127.0.0.1", "--http-port", port]
        frontend = self.cluster.spawn("dynamo", *command, env=env, url=f"http://127.0.0.1:{port}")
        command = [self.peers.dynamo_python, "-I", "-m", "dynamo.mocker", *shared, "--num-workers", 2]
        command += ["--model-path", self.model_folder, "--model-name", MODEL, "--max-num-seqs", 1024]
        command += ["--num-gpu-blocks-override", 1_000_000, "--speedup-ratio", _MOCKER_SPEEDUP]
        if step_ms:
            command += ["--decode-speedup-ratio", _MOCKER_STEP_MS / step_ms / _MOCKER_SPEEDUP]
        self.cluster.spawn("mocker", *command, env=env)
        return Stack(f"{DYNAMO} {plane}", nats, frontend, port)

    def _dynamo_environment(self, nats: Process, port: int) -> dict[str, str]:
        hosts = ("DYN_TCP_RPC_HOST", "DYN_TCP_RESPONSE_STREAM_HOST", "DYN_EVENT_PLANE_HOST")
        return dict.fromkeys(hosts, "127.0.0.1") | {
            "DYN_FILE_KV": str(self.cluster.folder / f"discovery-{port}"),
            "DYN_LOG": "warn,request_span=warn",
            "DYN_SYSTEM_PORT": "-1",
            "HF_HUB_OFFLINE": "1",
            "NATS_SERVER": nats.url,
        }

    def _nats(self) -> Process:
        port, monitor = free_port(), free_port()
        command = [find_nats_server(), "--addr", "127.0.0.1", "--port", port, "--http_port", monitor]
        urls = {"url": f"nats://127.0.0.1:{port}", "admin_url": f"http://127.0.0.1:{monitor}"}
        nats = self.cluster.spawn("nats", *command, **urls)
        nats.wait_until(lambda: try_get(f"{nats.admin_url}/healthz"), "NATS to accept clients")
        return nats
