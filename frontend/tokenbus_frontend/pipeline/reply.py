"""Carries one generation's events to a sink: encoded as they come, or folded and sent whole."""

import asyncio
import logging
from collections.abc import Iterator
from functools import partial
from typing import Protocol

from tokenbus_frontend.fleet.order import Ticket
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.observe.request_log import OutputLog
from tokenbus_frontend.pipeline.dialect import Call, Encoder, Json
from tokenbus_frontend.request.errors import ApiError, internal_error
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.request.offload import is_much_to_render, run_aside_if

logger = logging.getLogger(__name__)


class Sink(Protocol):
    """Where a reply goes: `whole`, or `start_stream`, `write_now` for each chunk, and `end_stream`."""

    async def whole(self, content: Json | str | Iterator[bytes]) -> None:
        """What `Encoder.whole` gave."""

    async def start_stream(self, media_type: str) -> None: ...

    def write_now(self, data: bytes) -> bool:
        """False means that the reader is behind. Nothing more is then rendered until `drain` returns."""

    async def drain(self) -> None: ...

    async def end_stream(self, data: bytes, error: ApiError | None = None) -> None:
        """With `error`, `data` is the dialect's error event."""


class Reply:
    """While the client keeps up, the bus's callback renders and writes, and the request's task sleeps.

    The task takes over at the start, at the end, and when there is a backlog.
    """

    # Here and on the rest of a token's way, since cache misses are most of what a token costs in Python.
    __slots__ = (
        "_alarm",
        "_answer",
        "_backlog",
        "_call",
        "_encoder",
        "_generation",
        "_has_written",
        "_is_live",
        "_keep_alive_seconds",
        "_keep_alive_timer",
        "_log",
        "_loop",
        "_order",
        "_sink",
    )

    def __init__(
        self,
        call: Call,
        generation: Generation,
        writer: Sink,
        log: OutputLog | None,
        keep_alive_seconds: float,
    ) -> None:
        self._call = call
        self._generation = generation
        self._order = generation.order
        self._sink = writer
        self._log = log
        self._keep_alive_seconds = keep_alive_seconds
        self._answer = None if call.request.stream else Answer(generation.open_choices)
        self._encoder: Encoder
        self._loop = asyncio.get_running_loop()
        # Set while the task sleeps. `_is_live` is set too if the callback may write meanwhile.
        self._alarm: asyncio.Future[None] | None = None
        self._is_live = False
        self._backlog: dict[Ticket, None] = {}
        self._has_written = False
        self._keep_alive_timer: asyncio.TimerHandle | None = None
        # A scored prompt comes whole, and one message can bring many: too much work for a callback.
        scores_prompts = call.request.prompt_alternatives is not None
        self._order.notify = self._leave_to_task if scores_prompts else self._on_news

    async def send(self) -> None:
        while not self._order.is_admitted:
            self._raise_if_failed()
            await self._sleep()
        self._encoder = self._call.encoder(self._generation)
        if self._answer is None:
            await self._stream()
        else:
            usage = await self._complete()
            whole = partial(self._encoder.whole, self._answer, usage)
            await self._sink.whole(await run_aside_if(is_much_to_render(self._call.request, usage), whole))

    async def _stream(self) -> None:
        self._raise_if_failed()
        opening = self._encoder.begin()
        await self._sink.start_stream(self._encoder.media_type)
        try:
            if opening and not self._sink.write_now(opening):
                await self._sink.drain()
            closing = self._encoder.end(await self._complete())
        except Exception as error:
            await self._break_off(error)
        else:
            await self._sink.end_stream(closing)
        finally:
            if self._keep_alive_timer is not None:
                self._keep_alive_timer.cancel()

    async def _break_off(self, error: Exception) -> None:
        # Without its traceback, which would hold the whole request in a reference cycle.
        known = error.with_traceback(None) if isinstance(error, ApiError) else self._logged(error)
        await self._sink.end_stream(self._encoder.error(known), known)

    async def _complete(self) -> Usage:
        await self._deliver_all()
        usage = self._generation.usage()
        await self._encoder.settle(usage, self._answer)
        return usage

    async def _deliver_all(self) -> None:
        while True:
            await self._sink.drain()
            if self._backlog:
                ticket = next(iter(self._backlog))
                del self._backlog[ticket]
                self._deliver(ticket)
                if self._backlog:
                    await asyncio.sleep(0)
            elif not self._generation.open_choices:
                return
            else:
                self._raise_if_failed()
                self._is_live = True
                if self._keep_alive_timer is None and self._answer is None:
                    self._plan_keep_alive()
                await self._sleep()

    def _deliver(self, ticket: Ticket) -> bool:
        """Pass on a choice's next events. False if there is work left for the task."""
        generation = self._generation
        events = generation.read(ticket)
        is_written = True
        if self._log is not None:
            self._log.add(events)
        if self._answer is not None:
            self._answer.add(events)
        else:
            encoder = self._encoder
            data = encoder.event(events[0]) if len(events) == 1 else b"".join(map(encoder.event, events))
            if data:
                self._has_written = True
                is_written = self._sink.write_now(data)
        if generation.has_unread(ticket):
            self._backlog[ticket] = None
            return False
        return is_written and generation.open_choices > 0

    def _leave_to_task(self, ticket: Ticket) -> None:
        self._backlog[ticket] = None
        self._wake()

    def _on_news(self, ticket: Ticket) -> None:
        # The task sends a last token, so that it shares a write with the end of the reply.
        if not self._is_live or (ticket.finish is not None and self._generation.open_choices == 1):
            self._backlog[ticket] = None
        else:
            try:
                if self._deliver(ticket) and self._order.error is None:
                    return
            except Exception as error:
                self._hand_over(error)
        self._wake()

    def _keep_alive(self) -> None:
        is_silent = self._is_live and not self._has_written
        try:
            if is_silent and (data := self._encoder.keep_alive()) and not self._sink.write_now(data):
                self._wake()
        except Exception as error:
            self._hand_over(error)
        self._plan_keep_alive()

    def _hand_over(self, error: Exception) -> None:
        """A callback's failure is raised in the task, where it ends this reply and harms no other."""
        self._is_live = False
        if self._alarm is not None and not self._alarm.done():
            self._alarm.set_exception(self._logged(error))

    def _logged(self, error: Exception) -> ApiError:
        about = {"request_id": self._order.request_id}
        logger.error("Request %s failed", self._order.id, exc_info=error, extra=about)
        return internal_error()

    def _plan_keep_alive(self) -> None:
        self._has_written = False
        self._keep_alive_timer = self._loop.call_later(self._keep_alive_seconds / 2, self._keep_alive)

    def _raise_if_failed(self) -> None:
        if self._order.error is not None:
            raise self._order.error

    async def _sleep(self) -> None:
        self._alarm = self._loop.create_future()
        try:
            await self._alarm
        finally:
            self._is_live = False

    def _wake(self) -> None:
        self._is_live = False
        if self._alarm is not None and not self._alarm.done():
            self._alarm.set_result(None)
