"""Where a drill runs, and the faults that it inflicts there. They block, so they run in a thread."""

import random
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from bench.chaos.traffic import REQUEST_ID
from tests.support.cluster import ALL_ABILITIES

_FAILOVER = re.compile(r"Failover of (\S+) at token")
# The drain is shorter than most answers, so that it hands some over. With no prefix cache, `cached_tokens`
# does not depend on which worker answers.
WORKER_OPTIONS = (
    *("--sim-step-ms", "20", "--drain-seconds", "0.2", "--sim-cache-tokens", "0"),
    *("--sim-abilities", *ALL_ABILITIES),
)
# Long enough for every process to reconnect, and for a lease to reveal a lost message.
BUS_RECOVERY_SECONDS = 4
# Long enough for another frontend to take over and get on.
TAKEOVER_SECONDS = 5
# The name of a key that is charged for nothing else.
BATCH_KEY = "batches"


@dataclass(frozen=True)
class Fault:
    kind: str
    inflict: Callable[[], None]
    # It may hold up any open request, with a failover or without.
    hits_all: bool = False


@dataclass(frozen=True)
class Strike:
    kind: str
    at: float
    # The request id in each failover that the frontends logged before the next strike.
    failovers: list[bytes]
    hits_all: bool = False


@dataclass(frozen=True)
class Level:
    """Of one role: the resident memory of its largest process, and the sockets of all."""

    processes: int
    mebibytes: float
    sockets: int


class Site(ABC):
    # Clients take these in turn.
    urls: list[str]
    key: str
    batch_key: str
    adapters: tuple[str, ...] = ()

    def __init__(self, workers: int, chance: random.Random) -> None:
        self.workers = workers
        self._chance = chance

    @property
    @abstractmethod
    def nats_url(self) -> str: ...

    @property
    @abstractmethod
    def doomed_url(self) -> str:
        """Of the frontend that `kill_frontend` kills."""

    @abstractmethod
    def kill_frontend(self) -> None: ...

    @abstractmethod
    def schedule(self, rounds: int) -> list[Fault]: ...

    @abstractmethod
    def faults_for_work(self) -> list[Fault]:
        """Those of frontends among them, which only background responses and batches outlive."""

    @abstractmethod
    def frontend_logs(self) -> list[str]: ...

    def has_clients(self) -> bool:
        return False

    def levels(self) -> dict[str, Level]:
        """By role, where they can be measured."""
        return {}

    def inflict(self, rounds: int) -> list[Strike]:
        time.sleep(1)
        return [self._strike(fault) for fault in self.schedule(rounds)]

    def inflict_on_work(self, rounds: int) -> list[str]:
        faults = rounds * self.faults_for_work()
        self._chance.shuffle(faults)
        for fault in faults:
            time.sleep(self._chance.uniform(1, 2))
            fault.inflict()
        return [fault.kind for fault in faults]

    def _strike(self, fault: Fault) -> Strike:
        before, at = self._failovers(), time.monotonic()
        fault.inflict()
        time.sleep(self._chance.uniform(0.3, 1))
        names = [name for old, new in zip(before, self._failovers(), strict=True) for name in new[len(old) :]]
        ids = [id for name in names for id in REQUEST_ID.findall(name.encode())]
        return Strike(fault.kind, at, ids, fault.hits_all)

    def _failovers(self) -> list[list[str]]:
        return [_FAILOVER.findall(log) for log in self.frontend_logs()]
