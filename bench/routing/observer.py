"""Listens in on the bus: which worker gets each job, and what the cache messages weigh."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator

import nats
from nats.aio.msg import Msg

from tokenbus_protocol.framing import Assembler
from tokenbus_protocol.messages import CacheSnapshot, CacheUpdate, Submit
from tokenbus_protocol.process.settings import BusSettings
from tokenbus_protocol.subjects import Subjects

_SUBJECTS = Subjects(BusSettings().namespace)


class Observer:
    def __init__(self) -> None:
        self.jobs: Counter[str] = Counter()
        self.update_bytes = 0
        # By worker: the latest update, and the one that its latest snapshot reached.
        self._updates: dict[str, int] = {}
        self._snapshots: dict[str, int] = {}
        self._assembler = Assembler()

    @contextlib.asynccontextmanager
    async def listening(self, url: str, *, for_snapshots: bool = False) -> AsyncIterator[None]:
        client = await nats.connect(url)
        last = _SUBJECTS.frontend("*") if for_snapshots else _SUBJECTS.worker("*")
        for subject in (_SUBJECTS.cache_updates, last):
            await client.subscribe(subject, cb=self._note)
        await client.flush()
        try:
            yield
        finally:
            await client.drain()

    async def wait_for_snapshots(self) -> None:
        async with asyncio.timeout(60):
            while any(self._snapshots.get(worker, 0) < serial for worker, serial in self._updates.items()):
                await asyncio.sleep(0.05)

    async def _note(self, received: Msg) -> None:
        match message := self._assembler.feed(received.data):
            case Submit():
                self.jobs[received.subject] += 1
            case CacheUpdate():
                self.update_bytes += len(received.data)
                self._updates[message.worker] = message.serial
            case CacheSnapshot():
                self._snapshots[message.worker] = message.serial
