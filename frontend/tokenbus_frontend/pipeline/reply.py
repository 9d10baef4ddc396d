"""Carries one generation's events to a sink: encoded as they come, or folded and sent whole."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, Protocol

from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.observe.request_log import OutputLog
from tokenbus_frontend.pipeline.dialect import Call, Encoder, Json
from tokenbus_frontend.request.errors import ApiError, internal_error
from tokenbus_frontend.request.events import Event, Usage
from tokenbus_frontend.request.offload import is_much_to_render, run_aside_if, wait_for_turn
from tokenbus_frontend.request.pieces import Gaps

logger = logging.getLogger(__name__)

# What a connection's buffers hold for a reader that is behind.
_UNSENT_BYTES = 256 * 1024
_PROMPT_ENTRIES_ON_THE_LOOP = 4096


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
        "_claimed",
        "_encoder",
        "_fail",
        "_gaps",
        "_generation",
        "_has_lagged",
        "_has_written",
        "_is_live",
        "_keep_alive_seconds",
        "_keep_alive_timer",
        "_log",
        "_loop",
        "_order",
        "_sink",
        "_unwritten",
    )

    def __init__(
        self,
        call: Call,
        generation: Generation,
        writer: Sink,
        log: OutputLog | None,
        keep_alive_seconds: float,
        fail: Callable[[Order, ApiError], None] = lambda order, error: None,
    ) -> None:
        """`fail` ends an order whose answer there is no memory for."""
        self._fail = fail
        self._call = call
        self._generation = generation
        self._order = generation.order
        self._sink = writer
        self._log = log
        self._keep_alive_seconds = keep_alive_seconds
        self._answer = None if call.request.stream else Answer(generation.open_choices)
        self._encoder: Encoder
        self._gaps: Gaps | None = None
        self._loop = asyncio.get_running_loop()
        # Set while the task sleeps. `_is_live` is set too if the callback may write meanwhile.
        self._alarm: asyncio.Future[None] | None = None
        self._is_live = False
        self._backlog: dict[Ticket, None] = {}
        # The rest of frames that were too long to render at once.
        self._unwritten: Iterator[bytes] | None = None
        self._claimed = 0
        self._has_lagged = False
        self._has_written = False
        self._keep_alive_timer: asyncio.TimerHandle | None = None
        # A repeated prompt comes whole, and one message can bring many: too much work for a callback.
        self._order.notify = self._leave_to_task if generation.repeats_prompt else self._on_news

    async def send(self) -> None:
        while not self._order.is_admitted:
            self._raise_if_failed()
            await self._sleep()
        self._encoder = self._call.encoder(self._generation)
        if self._answer is None:
            self._gaps = self._encoder.gaps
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
            self._write(opening)
            closing = self._encoder.end(await self._complete())
            if self._gaps:
                closing = await self._write_all_but_last(closing)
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
        if self._gaps:
            self._gaps.clear()
        closing = self._encoder.error(known)
        if self._gaps:
            closing = await self._write_all_but_last(closing)
        await self._sink.end_stream(closing, known)

    async def _complete(self) -> Usage:
        await self._deliver_all()
        usage = self._generation.usage()
        await self._encoder.settle(usage, self._answer)
        return usage

    async def _deliver_all(self) -> None:
        generation = self._generation
        while True:
            if self._has_lagged:
                await self._sink.drain()
            if self._unwritten is not None:
                await self._write_piece(self._unwritten)
            elif generation.left_in_step <= 0:
                self._end_step()
                await wait_for_turn()
            elif self._backlog and (self._answer is None or self._order.error is None):
                ticket = next(iter(self._backlog))
                del self._backlog[ticket]
                if generation.repeats_prompt and generation.is_about_to_begin(ticket):
                    await self._deliver_prompt(ticket)
                else:
                    self._deliver(ticket)
            elif not generation.open_choices:
                return
            else:
                self._raise_if_failed()
                self._is_live = True
                if self._keep_alive_timer is None and self._answer is None:
                    self._plan_keep_alive()
                await self._sleep()

    def _deliver(self, ticket: Ticket, events: list[Event] | None = None) -> bool:
        """Pass on a choice's next events. False if there is work left for the task."""
        generation = self._generation
        events = generation.read(ticket) if events is None else events
        is_written = True
        if self._log is not None:
            self._log.add(events)
        if self._answer is not None:
            self._answer.add(events)
        else:
            encoder = self._encoder
            if data := encoder.event(events[0]) if len(events) == 1 else b"".join(map(encoder.event, events)):
                self._has_written = True
                is_written = (not self._gaps and self._sink.write_now(data)) or self._lag(data)
        # Within a step, a read takes all that has come.
        if generation.left_in_step > 0:
            return is_written and generation.open_choices > 0
        if generation.has_unread(ticket):
            self._backlog[ticket] = None
        return False

    async def _deliver_prompt(self, ticket: Ticket) -> None:
        generation = self._generation
        entries = generation.prompt_tokens(ticket.choice) * (
            1 + (self._call.request.prompt_alternatives or 0)
        )
        begin = partial(generation.begin, ticket)
        self._deliver(ticket, await run_aside_if(entries > _PROMPT_ENTRIES_ON_THE_LOOP, begin))
        generation.read_in_step.add(ticket)
        self._backlog[ticket] = None

    def _write(self, data: bytes) -> bool:
        """False if the task must go on from here."""
        return not data or (not self._gaps and self._sink.write_now(data)) or self._lag(data)

    def _lag(self, data: bytes) -> Literal[False]:
        """Either `data` has gaps and is still to be written, or the reader is behind."""
        if self._gaps:
            self._unwritten = self._gaps.fill(data)
        if not self._has_lagged:
            self._has_lagged = True
            self._claim_what_is_held()
        return False

    async def _write_piece(self, pieces: Iterator[bytes]) -> None:
        if (piece := next(pieces, None)) is None:
            self._unwritten = None
        elif piece:
            self._sink.write_now(piece)
        await wait_for_turn()

    async def _write_all_but_last(self, data: bytes) -> bytes:
        assert self._gaps is not None
        last = b""
        for piece in self._gaps.fill(data):
            if piece and last:
                self._sink.write_now(last)
                await self._sink.drain()
            last = piece or last
            await wait_for_turn()
        return last

    def _end_step(self) -> None:
        read = self._generation.end_step()
        if self._answer is not None:
            for ticket in read:
                self._answer.pack(ticket.choice)
        self._claim_what_is_held()

    def _claim_what_is_held(self) -> None:
        """If there is no room, the workers stop. The reader gets what has come, and then the error."""
        size = self._generation.held_bytes + _UNSENT_BYTES * self._has_lagged
        if self._answer is not None:
            size += self._answer.size
        elif self._gaps is not None:
            size += self._encoder.held_bytes
        try:
            if size > self._claimed:
                self._generation.claim.grow_now(size - self._claimed)
            else:
                self._generation.claim.shrink(self._claimed - size)
            self._claimed = size
        except ApiError as error:
            self._fail(self._order, error.with_traceback(None))

    def _leave_to_task(self, ticket: Ticket) -> None:
        self._backlog[ticket] = None
        if ticket.tokens and self._generation.is_worth_shelving(ticket) and self._order.error is None:
            self._generation.shelve(ticket)
            self._claim_what_is_held()
        self._wake()

    def _on_news(self, ticket: Ticket) -> None:
        # The task sends a last token, so that it shares a write with the end of the reply.
        if not self._is_live or self._order.error or (ticket.finish and self._generation.open_choices == 1):
            self._leave_to_task(ticket)
            return
        try:
            if self._deliver(ticket):
                return
        except Exception as error:
            self._hand_over(error)
        self._wake()

    def _keep_alive(self) -> None:
        try:
            if self._is_live and not self._has_written and not self._write(self._encoder.keep_alive()):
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
