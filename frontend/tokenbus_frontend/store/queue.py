"""Work that any frontend may take up. JetStream hands it to another if its holder falls silent."""

import asyncio
import contextlib
import time
from collections import Counter
from typing import Literal

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.js import JetStreamContext

from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.store.records import owner_tag
from tokenbus_frontend.store.stream import Purpose, Stream
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.process.nats_client import end_if_cancelled

Kind = Literal["response", "batch", "sweep"]

NEEDED_FOR = "Background responses, files and batches are not served here"
HOLD_SECONDS = 3

_QUEUE = Purpose("queue", "queue of work", "", -1, NEEDED_FOR, {"retention": "workqueue", "discard": "new"})
_MAX_BYTES = 64 * 2**20
_CONSUMER = "frontends"
_PULL_SECONDS = 1.0
_PAUSE_SECONDS = 0.5
_VERSION = 1
_MOST_FOR_A_KEY: dict[Kind, tuple[int, str]] = {
    "response": (1000, "unfinished background responses"),
    "batch": (100, "unfinished batches"),
    "sweep": (20_000, "files, batches and recent background responses"),
}


class Item(msgspec.Struct, frozen=True):
    kind: Kind
    owner: str
    # Of its journal.
    name: str
    made_at: float
    version: int


class Delivery:
    """Its signals may be lost. The item then comes again, and its journal tells how far it is."""

    def __init__(self, bus: Bus, item: Item, reply: str) -> None:
        self.item = item
        self._bus = bus
        self._reply = reply

    @property
    def age(self) -> float:
        return time.time() - self.item.made_at

    def hold(self) -> None:
        self._signal(b"+WPI")

    def finish(self) -> None:
        self._signal(b"+ACK")

    def put_back(self, seconds: float) -> None:
        self._signal(b'-NAK {"delay": %d}' % (seconds * 10**9))

    def _signal(self, word: bytes) -> None:
        if self._bus.client.is_connected:
            self._bus.client.publish_soon(self._reply, word, "")


class WorkQueue:
    def __init__(self, bus: Bus) -> None:
        self.stream = Stream(bus, 0, _MAX_BYTES, _QUEUE)
        self._bus = bus
        self._puller: tuple[Client, JetStreamContext.PullSubscription] | None = None

    async def check_room(self, kind: Kind, owner: str) -> None:
        most, what = _MOST_FOR_A_KEY[kind]
        if await self._count(f"{kind}.{owner_tag(owner)}.*") >= most:
            message = f"An API key may have {most} {what}"
            raise ApiError(429, message, code="work_limit_exceeded", retry_after=10)

    async def add(self, kind: Kind, owner: str, name: str, needs: str = "-") -> None:
        """`needs` is a journal that must stay until the item is finished."""
        if not (await self.stream.call("INFO", {}))["state"]["consumer_count"]:
            config = {"ack_policy": "explicit", "ack_wait": HOLD_SECONDS * 10**9, "max_ack_pending": -1}
            await self.stream.add_consumer(_CONSUMER, config)
        item = Item(kind, owner, name, time.time(), _VERSION)
        await self.stream.publish(f"{kind}.{owner_tag(owner)}.{needs}", msgspec.json.encode(item))

    async def is_needed(self, owner: str, name: str) -> bool:
        return await self._count(f"*.{owner_tag(owner)}.{name}") > 0

    async def counts(self) -> Counter[str]:
        """By kind, for all keys."""
        counts = Counter[str]()
        for key, count in (await self.stream.count(">")).items():
            counts[key.partition(".")[0]] += count
        return counts

    async def take(self) -> Delivery | None:
        """Within a second or so. It makes no stream, so a frontend that gets no work needs no JetStream."""
        client, began = self._bus.client, time.monotonic()
        # An item that cannot be read is a later release's, and goes to another frontend.
        with contextlib.suppress(nats.errors.Error, OSError, msgspec.DecodeError):
            if client.is_connected:
                if self._puller is None or self._puller[0] is not client:
                    jetstream = client.jetstream()
                    self._puller = client, await jetstream.pull_subscribe_bind(_CONSUMER, self.stream.name)
                [message] = await self._puller[1].fetch(1, _PULL_SECONDS)
                if (item := msgspec.json.decode(message.data, type=Item)).version == _VERSION:
                    return Delivery(self._bus, item, message.reply)
        end_if_cancelled()
        await asyncio.sleep(began + _PAUSE_SECONDS - time.monotonic())
        return None

    async def _count(self, pattern: str) -> int:
        return sum((await self.stream.count(pattern)).values())
