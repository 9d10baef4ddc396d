"""All journals: whose they are, how much room they may take, and their end."""

import asyncio
import contextlib
import re
import time
from collections import Counter
from collections.abc import AsyncIterator

from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_frontend.store.journal import Journal, State
from tokenbus_frontend.store.queue import NEEDED_FOR, Delivery, WorkQueue
from tokenbus_frontend.store.records import owner_tag
from tokenbus_frontend.store.stream import Purpose, Stream
from tokenbus_protocol.process.bus import Bus

# JetStream must never drop what was accepted, so it refuses what is new.
JOURNALS = Purpose(
    "journals", "store of work and files", "--work-max-bytes", -1, NEEDED_FOR, {"discard": "new"}
)

_NAME = re.compile(r"[a-z]+[-_][a-z0-9-]{1,64}")
# Left for work that has begun to record its end.
_HEADROOM = 1 / 8
# A key may hold this many times what it leaves free, so every further key finds room.
_BOLDNESS = 3
# The same for a batch that lists the lines which it has left out, perhaps for lack of room.
_BOLDNESS_TO_CLOSE = 7
_BYTES_PER_CHECK = 2**20
# The first look at a journal leaves time to write it. Later ones see whether its life was cut short.
_FIRST_SWEEP_SECONDS = 60.0
_LONGEST_SWEEP_SECONDS = 3600.0


class Journals:
    def __init__(self, settings: FrontendSettings, bus: Bus, earlier: Stream) -> None:
        """`earlier` gets its size first, on a JetStream that has no room for both."""
        self.stream = Stream(bus, 0, settings.work_max_bytes, JOURNALS)
        self.queue = WorkQueue(bus)
        self._earlier = earlier
        # By owner and journal: its messages and bytes, when last counted.
        self._sizes: dict[str, dict[str, tuple[int, int]]] = {}
        # By owner, the bytes on their way to JetStream.
        self._unwritten = Counter[str]()

    async def require(self) -> None:
        """While a refusal can still have its own status."""
        if self.stream.max_bytes:
            await self._earlier.is_available()
            await self.queue.stream.require()
        await self.stream.require()

    def at(self, owner: str, name: str, shape: type[State]) -> Journal[State]:
        """At its start. `name` may be a client's."""
        return Journal(self.stream, f"{owner_tag(owner)}.{name if _NAME.fullmatch(name) else '-'}", shape)

    async def find(self, owner: str, name: str, shape: type[State]) -> Journal[State] | None:
        """At its end."""
        await self.require()
        journal = self.at(owner, name, shape)
        return journal if await journal.skip_to_end() and not journal.has_expired else None

    async def begin(self, owner: str, name: str, shape: type[State], size: int) -> Journal[State]:
        """Its removal is queued first, so that no crash leaves it for ever."""
        await self.queue.check_room("sweep", owner)
        await self._check_room(owner, size)
        await self.queue.add("sweep", owner, name)
        return self.at(owner, name, shape)

    async def names(self, owner: str, prefix: str) -> list[str]:
        await self.require()
        names = (key.partition(".")[2] for key in await self.stream.count(f"{owner_tag(owner)}.*"))
        return sorted(name for name in names if name.startswith(prefix))

    @contextlib.asynccontextmanager
    async def growing(
        self, owner: str, journal: Journal[State], more: int, *, closes: bool = False
    ) -> AsyncIterator[None]:
        """Holds room while its block writes. Asks JetStream only once in a while."""
        journal.unchecked_bytes += more
        self._unwritten[owner] += more
        try:
            if journal.unchecked_bytes >= min(_BYTES_PER_CHECK, self.stream.max_bytes * _HEADROOM / 64):
                journal.unchecked_bytes = 0
                await self._check_room(owner, self._unwritten[owner], closes)
            yield
        finally:
            self._unwritten[owner] -= more

    @staticmethod
    async def discard(journal: Journal[State]) -> None:
        """If that fails, its sweep will do it."""
        with contextlib.suppress(ApiError):
            await journal.delete()

    async def _check_room(self, owner: str, size: int, closes: bool = False) -> None:
        info = await self.stream.call("INFO", {})
        used = info["state"]["bytes"]
        headroom = _HEADROOM / 2 if closes and not owner else _HEADROOM
        free = info["config"]["max_bytes"] * (1 - headroom) - used - size
        most = (_BOLDNESS_TO_CLOSE if closes else _BOLDNESS) * free
        if free >= 0 and (not owner or used + size <= most):
            return
        if free < 0 or await self._held_by(owner) + size > most:
            message = "There is no room for more of this API key's files and work (--work-max-bytes)"
            raise ApiError(413, f"{message}. Delete some files", code="storage_full")

    async def sweep(self, delivery: Delivery) -> float | None:
        """Returns the seconds until the next look, unless the journal is gone."""
        item = delivery.item
        if delivery.age < _FIRST_SWEEP_SECONDS:
            return _FIRST_SWEEP_SECONDS
        journal = self.at(item.owner, item.name, object)
        if not await journal.skip_to_end():
            return None
        if not journal.has_expired:
            return min(journal.expires_at - time.time(), delivery.age, _LONGEST_SWEEP_SECONDS)
        if await self.queue.is_needed(item.owner, item.name):
            return _FIRST_SWEEP_SECONDS
        await journal.delete()
        return None

    async def _held_by(self, owner: str) -> int:
        known = self._sizes.get(owner, {})

        async def measure(key: str, messages: int) -> tuple[str, tuple[int, int]]:
            if known.get(key, (0, 0))[0] == messages:
                return key, known[key]
            journal = Journal(self.stream, key, object)
            await journal.skip_to_end()
            return key, (messages, journal.size)

        counts = await self.stream.count(f"{owner_tag(owner)}.*")
        sizes = self._sizes[owner] = dict(await asyncio.gather(*[measure(*each) for each in counts.items()]))
        return sum([size for _, size in sizes.values()])


async def survey_work(bus: Bus) -> dict[str, int] | None:
    """For all keys. It makes and changes no stream."""
    journals, queue = Stream(bus, 0, 0, JOURNALS), WorkQueue(bus)
    if not (await journals.exists() and await queue.stream.exists()):
        return None
    info, unfinished = await journals.call("INFO", {}), await queue.counts()
    return {
        "background_responses": unfinished["response"],
        "batches": unfinished["batch"],
        "stored_bytes": info["state"]["bytes"],
        "max_bytes": info["config"]["max_bytes"],
    }
