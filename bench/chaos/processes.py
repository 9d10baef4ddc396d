"""A drill among processes on loopback."""

import random
import time
from collections.abc import Callable

import psutil

from bench.chaos.cases import MODEL
from bench.chaos.site import (
    BATCH_KEY,
    BUS_RECOVERY_SECONDS,
    TAKEOVER_SECONDS,
    WORKER_OPTIONS,
    Fault,
    Level,
    Site,
)
from tests.support.adapters import write_adapter
from tests.support.cluster import Cluster
from tests.support.control import load
from tests.support.keys import bearer, entry, secret_of
from tests.support.processes import Process, wait_until
from tests.support.scrapes import wait_for_total
from tests.support.tool_model import worker_arguments
from tests.support.work import holder_of

_FRONTENDS = 2
# About half of the prompts are longer.
_FRONTEND_OPTIONS = ("--enable-control", "--min-prefill-tokens", 64, "--lame-duck-seconds", 0)


class Processes(Site):
    # Loaded once, so each worker that replaces another must get them from the fleet.
    adapters = ("tuned", "retuned")

    def __init__(self, cluster: Cluster, workers: int, chance: random.Random) -> None:
        """The cluster must have JetStream, and no process but NATS."""
        super().__init__(workers + 1, chance)
        self._cluster = cluster
        self._roles: dict[Process, str] = {}
        self._keys = cluster.folder / "keys.toml"
        self._keys.write_text(entry("drill", admin=True) + entry(BATCH_KEY))
        self.key, self.batch_key = secret_of("drill"), secret_of(BATCH_KEY)
        processes = [self._start_worker(role) for role in ["decode"] * workers + ["prefill"]]
        processes += [self._start_frontend() for _ in range(_FRONTENDS)]
        for process in processes:
            process.wait_ready()
        wait_for_total(cluster.frontend, "tokenbus_workers", workers, model=MODEL)
        for seed, name in enumerate(self.adapters):
            folder = write_adapter(cluster.folder / name, seed)
            load(cluster.frontend, name, folder, headers=bearer("drill")).raise_for_status()
            cluster.wait_for_model(name, key=self.key)
        self.urls = [frontend.url for frontend in cluster.frontends]

    @property
    def nats_url(self) -> str:
        return str(self._cluster.nats_url)

    @property
    def doomed_url(self) -> str:
        return self.urls[0]

    def kill_frontend(self) -> None:
        next(each for each in self._cluster.frontends if each.url == self.doomed_url).kill()

    def schedule(self, rounds: int) -> list[Fault]:
        """Each kind `rounds` times, in random order, and one rolling replacement among them."""
        faults = rounds * [
            Fault("worker SIGKILL", self._kill),
            Fault("worker frozen", self._freeze),
            Fault("prefill worker SIGKILL", self._kill_prefiller),
            Fault("worker SIGTERM", self._terminate),
            Fault("NATS restart", self._restart_bus, hits_all=True),
        ]
        self._chance.shuffle(faults)
        # In the first half, so that the workers measured at the end have been through faults too.
        faults.insert(self._chance.randrange(len(faults) // 2), Fault("rolling replacement", self._roll))
        return faults

    def faults_for_work(self) -> list[Fault]:
        return [
            Fault("frontend SIGKILL", lambda: self._replace_frontend(Process.kill)),
            Fault("frontend SIGTERM", lambda: self._replace_frontend(_drain)),
            Fault("frontend frozen", self._freeze_frontend),
            Fault("worker SIGKILL", self._kill),
            Fault("NATS SIGKILL", self._restart_bus),
        ]

    def frontend_logs(self) -> list[str]:
        return [frontend.log for frontend in self._cluster.frontends]

    def has_clients(self) -> bool:
        return any(
            socket.raddr and socket.raddr.port != self._cluster.nats_port
            for frontend in self._cluster.frontends
            for socket in psutil.Process(frontend.pid).net_connections()
        )

    def levels(self) -> dict[str, Level]:
        return {"frontends": _level(self._cluster.frontends), "workers": _level(self._cluster.workers)}

    def _start_frontend(self) -> Process:
        return self._cluster.add_frontend(*_FRONTEND_OPTIONS, "--api-keys", self._keys, wait=False)

    def _replace_frontend(self, end: Callable[[Process], None]) -> None:
        victim = holder_of(self._cluster, "batch")
        end(victim)
        self.urls[self.urls.index(victim.url)] = self._start_frontend().wait_ready().url

    def _freeze_frontend(self) -> None:
        victim = holder_of(self._cluster, "batch")
        victim.freeze()
        time.sleep(TAKEOVER_SECONDS)
        victim.thaw()

    def _start_worker(self, role: str = "decode") -> Process:
        options = [*WORKER_OPTIONS, *worker_arguments(self._cluster.folder), "--role", role, "--enable-lora"]
        worker = self._cluster.add_worker(*options, wait=False)
        self._roles[worker] = role
        return worker

    def _living_workers(self) -> list[Process]:
        return [worker for worker in self._cluster.workers if worker.running]

    def _victim(self, role: str = "decode") -> Process:
        return self._chance.choice([each for each in self._living_workers() if self._roles[each] == role])

    def _kill_prefiller(self) -> None:
        victim = self._victim("prefill")
        # A prefill is so short that a kill alone could fall between two.
        victim.freeze()
        time.sleep(1)
        victim.kill()
        victim.thaw()
        self._start_worker("prefill").wait_ready()

    def _kill(self) -> None:
        self._victim().kill()
        self._start_worker().wait_ready()

    def _freeze(self) -> None:
        victim, before = self._victim(), self._failovers()
        victim.freeze()
        wait_until(lambda: self._failovers() != before, "a failover from the frozen worker")
        time.sleep(self._chance.uniform(0.2, 2))
        victim.thaw()

    def _terminate(self) -> None:
        _drain(self._victim())
        self._start_worker().wait_ready()

    def _restart_bus(self) -> None:
        self._cluster.restart_nats()
        time.sleep(BUS_RECOVERY_SECONDS)

    def _roll(self) -> None:
        for old in self._living_workers():
            self._start_worker(self._roles[old]).wait_ready()
            _drain(old)


def _drain(process: Process) -> None:
    process.terminate()
    if status := process.wait():
        raise RuntimeError(f"After SIGTERM, {process.name} exited with {status}\n{process.log_tail()}")


def _level(processes: list[Process]) -> Level:
    living = [psutil.Process(process.pid) for process in processes if process.running]
    largest = max((process.memory_info().rss for process in living), default=0)
    return Level(len(living), largest / 2**20, sum(len(process.net_connections()) for process in living))
