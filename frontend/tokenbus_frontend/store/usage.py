"""Usage pages in JetStream. Every later release must read them: see docs/budgets.md."""

import base64
import logging
from collections.abc import AsyncIterator

import msgspec

from tokenbus_frontend.store.stream import NO_MESSAGE, Purpose, Reply, Stream
from tokenbus_protocol.messages import UsagePage
from tokenbus_protocol.process.bus import Bus

logger = logging.getLogger(__name__)

_USAGE = Purpose("usage", "record of what keys have spent")
_MAX_AGE_SECONDS = 400 * 86400
_MAX_BYTES = 128 * 2**20


class UsageStore:
    def __init__(self, bus: Bus) -> None:
        self.stream = Stream(bus, _MAX_AGE_SECONDS, _MAX_BYTES, _USAGE)

    async def save(self, page: UsagePage) -> None:
        await self.stream.publish(_key(page), msgspec.json.encode(page))

    async def save_if_later(self, page: UsagePage) -> None:
        """For a page that several frontends may write."""
        query = {"last_by_subj": f"{self.stream.prefix}.{_key(page)}"}
        while True:
            stored = (await self.stream.call("MSG.GET", query, NO_MESSAGE)).get("message", {"seq": 0})
            if stored["seq"] and _page_in(stored).serial >= page.serial:
                return
            if await self.stream.publish_after(_key(page), msgspec.json.encode(page), stored["seq"]):
                return

    async def pages(self, month: str, after: int = 0) -> AsyncIterator[tuple[int, UsagePage]]:
        """Those written since message `after`, each with its message's number."""
        while True:
            query = {"seq": after + 1, "next_by_subj": f"{self.stream.prefix}.{month}.>"}
            if not (message := (await self.stream.call("MSG.GET", query, NO_MESSAGE)).get("message")):
                return
            after = message["seq"]
            try:
                page = _page_in(message)
            except msgspec.DecodeError as error:
                logger.warning("Passed over the unreadable usage page %r: %s", message["subject"], error)
            else:
                yield after, page


def _key(page: UsagePage) -> str:
    month, _, day = page.day.rpartition("-")
    return f"{month}.{day}.{page.frontend}.{page.number}"


def _page_in(message: Reply) -> UsagePage:
    return msgspec.json.decode(base64.b64decode(message.get("data", "")), type=UsagePage)
