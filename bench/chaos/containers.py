"""A drill in the compose cluster, through its load balancer."""

import random
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from bench.chaos.cases import MODEL
from bench.chaos.site import BATCH_KEY, BUS_RECOVERY_SECONDS, TAKEOVER_SECONDS, WORKER_OPTIONS, Fault, Site
from tests.support.compose_cluster import FRONTENDS, ComposeCluster
from tests.support.container_faults import congested, cut, kill_and_start, move_nats, paused
from tests.support.tool_model import worker_arguments

# Past the time in which each side gives the other up.
_OUTAGE_SECONDS = (4.5, 6.0)
_LOST_PERCENT = 10
_CONGESTED_MEGABITS = 4


def start_for_a_drill(cluster: ComposeCluster) -> None:
    flag, template, *others = map(str, worker_arguments(cluster.folder))
    command = shlex.join(["worker", "--engine", "sim", *WORKER_OPTIONS, flag, "/chat.jinja", *others])
    for name in cluster.workers:
        cluster.change(name, command=command, volumes=[f"{template}:/chat.jinja:ro", "models:/models"])
    cluster.up(MODEL)


class Containers(Site):
    def __init__(self, cluster: ComposeCluster, chance: random.Random) -> None:
        super().__init__(len(cluster.workers), chance)
        start_for_a_drill(cluster)
        self._cluster = cluster
        self.urls, self.key, self.batch_key = [cluster.url], cluster.key, cluster.add_key(BATCH_KEY)

    @property
    def nats_url(self) -> str:
        return f"nats://{self._cluster.ip_addresses('nats')['bus']}:4222"

    @property
    def doomed_url(self) -> str:
        return f"http://{self._cluster.ip_addresses(FRONTENDS[0])['edge']}:8000"

    def kill_frontend(self) -> None:
        self._cluster.container(FRONTENDS[0]).kill()

    def schedule(self, rounds: int) -> list[Fault]:
        workers, nats, outage = self._cluster.workers, ["nats"], self._outage
        faults = rounds * [
            Fault("worker cut off", outage(cut, workers)),
            Fault("worker cannot hear", outage(partial(cut, directions=["in"]), workers)),
            Fault("worker cannot send", outage(partial(cut, directions=["out"]), workers)),
            Fault("worker paused", outage(paused, workers)),
            Fault("worker killed", lambda: kill_and_start(self._cluster, self._chance.choice(workers))),
            Fault("frontend cut from NATS", outage(cut, FRONTENDS)),
            Fault("frontend paused", outage(paused, FRONTENDS), hits_all=True),
            Fault("NATS cut off", outage(cut, nats), hits_all=True),
            Fault("NATS paused", outage(paused, nats), hits_all=True),
            Fault("NATS on a new address", self._move_nats, hits_all=True),
            Fault("packets lost", outage(partial(cut, percent=_LOST_PERCENT), nats), hits_all=True),
            Fault("packets delayed", outage(partial(congested, megabits=_CONGESTED_MEGABITS), nats), True),
        ]
        self._chance.shuffle(faults)
        return faults

    def faults_for_work(self) -> list[Fault]:
        return [Fault("frontend killed", partial(self._kill_and_start, name)) for name in FRONTENDS]

    def frontend_logs(self) -> list[str]:
        return [self._cluster.container(name).logs().decode() for name in FRONTENDS]

    def _outage(
        self, fault: Callable[[ComposeCluster, str], AbstractContextManager[None]], victims: Sequence[str]
    ) -> Callable[[], None]:
        def inflict() -> None:
            with fault(self._cluster, self._chance.choice(victims)):
                time.sleep(self._chance.uniform(*_OUTAGE_SECONDS))
            time.sleep(BUS_RECOVERY_SECONDS)

        return inflict

    def _kill_and_start(self, frontend: str) -> None:
        kill_and_start(self._cluster, frontend)
        time.sleep(TAKEOVER_SECONDS)

    def _move_nats(self) -> None:
        move_nats(self._cluster)
        time.sleep(BUS_RECOVERY_SECONDS)
