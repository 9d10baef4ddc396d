"""Which API key has written what to the response store, so that a full store drops the largest holder's.

JetStream would drop the oldest records of anybody. So a second stream lists each save under
`OWNER.SIZE_CLASS`, and one count of its subjects tells every frontend what each key holds.
"""

import asyncio
import base64
import contextlib
import math
from collections import Counter
from collections.abc import AsyncIterator

import msgspec

from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.store.blobs import Blobs
from tokenbus_frontend.store.provision import SMALLEST
from tokenbus_frontend.store.records import owner_tag
from tokenbus_frontend.store.stream import NO_MESSAGE, Purpose, Reply, Stream

_HOLDINGS = Purpose("holdings", "list of what each key stores", messages_per_subject=-1)
# The part of the store that is kept free, for what other frontends write meanwhile.
_HEADROOM = 1 / 8
_CLASS_RATIO = 1.1
# A message's subject and framing.
_MESSAGE_BYTES = 96
_MOST_DROPPED_FOR_A_COUNT = 16


class _Save(msgspec.Struct, array_like=True):
    # When the response stream was made. A later one of its name has other messages under these numbers.
    stream_created: str
    sequences: list[int]
    # The record that a later turn may add to the response.
    marker: str


class Holdings:
    def __init__(self, store: Stream, max_age_seconds: float) -> None:
        self._store, self._blobs = store, Blobs(store)
        size = max(int(store.max_bytes * _HEADROOM), SMALLEST)
        self._list = Stream(store.bus, max_age_seconds, size, _HOLDINGS)
        self._dropping = asyncio.Lock()
        self._being_written = 0
        # By owner's tag, the newest message that this frontend has dropped.
        self._dropped = Counter[str]()

    def dropped_up_to(self, owner: str) -> int:
        return self._dropped[owner_tag(owner)]

    @contextlib.asynccontextmanager
    async def saving(self, owner: str, size: int, marker: str, info: Reply) -> AsyncIterator[list[int]]:
        """Makes room, and gives a list for the numbers of the messages written. `info` is the store's."""
        sequences: list[int] = []
        if self._surplus(info, size) > 0:
            async with self._dropping:
                with contextlib.suppress(ApiError):
                    await self._make_room(size)
        self._being_written += size
        try:
            yield sequences
        finally:
            self._being_written -= size
        size_class = round(math.log(size + _MESSAGE_BYTES * len(sequences), _CLASS_RATIO))
        # The response is stored. Without its entry, it only counts as nobody's.
        with contextlib.suppress(ApiError):
            entry = msgspec.json.encode(_Save(info["created"], sequences, marker))
            await self._list.publish(f"{owner_tag(owner)}.{size_class}", entry)

    def _surplus(self, info: Reply, size: int) -> float:
        most = int(info["config"]["max_bytes"]) * (1 - _HEADROOM)
        return int(info["state"]["bytes"]) + self._being_written + size - most

    async def _make_room(self, size: int) -> None:
        while (surplus := self._surplus(info := await self._store.call("INFO", {}), size)) > 0:
            held = await self._held()
            tag, most = held.most_common(1)[0] if held else ("", 0)
            # What was stored without keys, or by the first release, is the oldest. JetStream drops that.
            if most <= info["state"]["bytes"] - held.total():
                return
            for _ in range(_MOST_DROPPED_FOR_A_COUNT):
                if not (freed := await self._drop_oldest(tag, info["created"])):
                    return
                surplus, held[tag] = surplus - freed, held[tag] - freed
                if surplus <= 0 or held[tag] <= 0 or held[tag] < max(held.values()):
                    break

    async def _held(self) -> Counter[str]:
        held = Counter[str]()
        for subject, count in (await self._list.count(">")).items():
            held[subject.split(".")[-2]] += count * _size_in(subject)
        return held

    async def _drop_oldest(self, tag: str, stream_created: str) -> int:
        query = {"seq": 1, "next_by_subj": f"{self._list.prefix}.{tag}.*"}
        if not (message := (await self._list.call("MSG.GET", query, NO_MESSAGE)).get("message")):
            return 0
        save = msgspec.json.decode(base64.b64decode(message["data"]), type=_Save)
        if save.stream_created == stream_created:
            # A turn that has been renewed since has other numbers, and stays.
            await self._store.delete(save.sequences[::-1])
            if marker := await self._blobs.get(save.marker):
                await self._blobs.delete(marker)
            self._dropped[tag] = max(save.sequences)
        await self._list.delete([message["seq"]])
        return _size_in(message["subject"])


def _size_in(subject: str) -> int:
    return round(_CLASS_RATIO ** int(subject.rpartition(".")[2]))
