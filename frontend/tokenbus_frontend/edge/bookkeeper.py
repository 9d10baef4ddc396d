"""Keeps a usage book in step with the other frontends and with JetStream. No request waits for either."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from datetime import UTC, datetime

from tokenbus_frontend.edge.usage_book import PageName, UsageBook, month_of
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.store.usage import UsageStore
from tokenbus_protocol.messages import Message, UsagePage
from tokenbus_protocol.process import until
from tokenbus_protocol.process.bus import Bus

_SAVE_SECONDS = 1.0
# Reading makes up for broadcasts that were lost.
_READ_SECONDS = 10.0
_LAST_SAVE_SECONDS = 3.0


def today() -> str:
    return datetime.now(UTC).date().isoformat()


class Bookkeeper:
    def __init__(self, book: UsageBook, bus: Bus, store_bus: Bus) -> None:
        # True once it has read this month's pages, or has found that it cannot.
        self.has_tried_to_read = False
        self._book = book
        self._bus = bus
        self._store = UsageStore(store_bus)
        # Each with the time of its oldest change.
        self._unsaved: dict[PageName, float] = {}
        self._month = self._stream_created = ""
        self._last_read = 0

    @property
    def unsaved_seconds(self) -> float:
        now = time.monotonic()
        return now - min(self._unsaved.values(), default=now)

    def share(self, name: PageName) -> None:
        """Broadcast one of this frontend's pages now, and save it soon."""
        page = self._book.own[name]
        page.serial += 1
        self._bus.send(self._bus.subjects.usage_pages, page)
        self._unsaved.setdefault(name, time.monotonic())

    def count(self, page: UsagePage) -> None:
        self._book.hear(page, None)

    async def enter(self, page: UsagePage) -> None:
        """A page that is no frontend's own. It counts once, however many enter it."""
        self.count(page)
        self._bus.send(self._bus.subjects.usage_pages, page)
        await self._store.save_if_later(page)

    async def run(self, has_budgets: Callable[[], bool]) -> None:
        await until(lambda: self._bus.client.is_connected)
        await self._bus.subscribe(self._bus.subjects.usage_pages, self._receive)
        read_at = 0.0
        while True:
            # The stream logs why it fails.
            with contextlib.suppress(ApiError):
                if has_budgets() and time.monotonic() >= read_at:
                    await self._read()
                    read_at = time.monotonic() + _READ_SECONDS
                await self._save()
            self._forget_old_pages()
            await asyncio.sleep(_SAVE_SECONDS)

    async def close(self) -> None:
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_LAST_SAVE_SECONDS):
                await self._save()

    async def _save(self) -> None:
        if not self._unsaved or not await self._store.stream.is_available():
            return
        for name in list(self._unsaved):
            page = self._book.own[name]
            serial = page.serial
            await self._store.save(page)
            del self._unsaved[name]
            if page.serial != serial:
                self._unsaved[name] = time.monotonic()

    async def _read(self) -> None:
        try:
            created = (await self._store.stream.call("INFO", {}))["created"]
            if created != self._stream_created:
                # NATS may have come back without its data.
                self._unsaved = dict.fromkeys(self._book.own, time.monotonic()) | self._unsaved
                self._stream_created, self._last_read = created, 0
            async for number, page in self._store.pages(month_of(today()), self._last_read):
                self._last_read = number
                self._book.hear(page, None)
        finally:
            self.has_tried_to_read = True

    def _forget_old_pages(self) -> None:
        if (month := month_of(today())) != self._month:
            book, earlier, self._month = self._book, self._month, month
            book.forget_before(month)
            book.own = {name: page for name, page in book.own.items() if name[1] >= earlier}
            self._unsaved = {name: since for name, since in self._unsaved.items() if name in book.own}

    def _receive(self, message: Message) -> None:
        if isinstance(message, UsagePage):
            self._book.hear(message, time.monotonic())
