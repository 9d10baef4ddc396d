"""Generates a background response, from wherever its journal has got to."""

import asyncio
import contextlib
import time

import msgspec
from msgspec.structs import replace

from tokenbus_frontend.dialects.common.whole_encoder import WholeEncoder
from tokenbus_frontend.dialects.responses.background.reading import store_result
from tokenbus_frontend.dialects.responses.background.record import Record, Stage, Status, end
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.pipeline.replay import Gain, Nowhere, Recorder, advance
from tokenbus_frontend.pipeline.work import WINDOW_SECONDS, Assignment, may_pass, uninterrupted
from tokenbus_frontend.request.errors import ApiError, unavailable
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.store.journal import Superseded

# The pause between writes grows with the answer, so that a long one has few entries to read again.
_SHORTEST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 0.5
_PAUSE_PER_SECOND = 0.005
_IDLE_CHECK_SECONDS = 0.5


async def run_response(work: Assignment) -> None:
    record = Record(work.journals.at(work.owner, work.name, Stage))
    if not await record.read_opening():
        return
    gains = [gain async for gain in record.gains()]
    if not record.journal.state.has_ended or record.journal.state.is_unpaid:
        async with work.visit("/v1/responses", record.opening.request_id) as pipeline:
            await _Run(work, record, gains, pipeline).to_end()
    if record.journal.state.status != "completed":
        await _store_without_output(work, record)


async def _store_without_output(work: Assignment, record: Record) -> None:
    """So that how it ended is known for as long as any response is."""
    store, journal = work.services.store, record.journal
    try:
        if await journal.skip_to_end():
            exchange = await record.exchange(store, work.owner)
            await exchange.reserve(store, work.owner)
            await exchange.save(record.shown(journal.state))
        if not await journal.skip_to_end():
            # Its client has deleted it meanwhile.
            await store.delete(work.owner, work.name)
    except ApiError as error:
        if may_pass(error):
            raise


class _Unread(WholeEncoder):
    def whole(self, answer: Answer, usage: Usage) -> Json:
        return {}


class _Run:
    def __init__(self, work: Assignment, record: Record, gains: list[Gain], pipeline: Pipeline) -> None:
        self._gains = gains
        self._work, self._record, self._pipeline = work, record, pipeline
        self._journal, self._visit = record.journal, pipeline.visit
        self._deadline = record.envelope["created_at"] + WINDOW_SECONDS
        self._recorder: Recorder | None = None

    async def to_end(self) -> None:
        if not self._journal.state.has_ended:
            with contextlib.suppress(Superseded):
                await self._attempt()
                return
        await uninterrupted(self._close_cancelled())

    async def _close_cancelled(self) -> None:
        """Raises `Superseded` if another frontend goes on with it, or has charged for it."""
        journal = self._journal
        # One that is gone was deleted by its client.
        if await journal.skip_to_end():
            if not journal.state.is_unpaid:
                raise Superseded
            await journal.append(replace(journal.state, is_unpaid=False))
        self._visit.has_hung_up = True
        self._charge("cancelled")

    async def _attempt(self) -> None:
        try:
            if self._journal.state.status != "queued":
                self._work.note("resumed")
            if self._journal.state.status != "finishing":
                await self._generate()
            rendered = await store_result(self._pipeline, self._work.name)
        except ApiError as error:
            if isinstance(error, Superseded) or (may_pass(error) and time.time() < self._deadline):
                raise
            await uninterrupted(self._end("failed", error.with_traceback(None)))
        else:
            self._visit.generation = self._visit.generation or rendered
            self._visit.request = rendered.request
            await uninterrupted(self._end("completed"))

    async def _end(self, status: Status, error: ApiError | None = None) -> None:
        """Only one frontend can write the end, so only one charges."""
        await end(self._journal, status, error)
        self._visit.error = error
        self._charge(status)

    def _charge(self, status: Status) -> None:
        """A visit that has a status is charged for its generation, if it came as far as one."""
        work, self._visit.status = self._work, 200
        if self._visit.generation is None and self._gains and (report := self._gains[0].report):
            usage = Usage(
                report.tokens, report.cached_tokens, sum([len(each.tokens) for each in self._gains])
            )
            name = self._record.opening.recipe.model
            work.services.gate.book(work.owner, work.services.fleet.first_names.get(name, name), usage)
        work.note(status)

    async def _generate(self) -> None:
        work, pipeline = self._work, self._pipeline
        await work.services.gate.reenter(self._visit, requests=0)
        prepared = await pipeline.deferral().restore(self._record.opening.recipe)
        prepared.request.stream, self._visit.request = False, prepared.request
        read_up_to = self._journal.sequence

        def resume(generation: Generation) -> None:
            # A request is begun anew if a worker refuses one of its images.
            if self._journal.sequence != read_up_to:
                raise unavailable("The response must be read again", "store_unavailable")
            for gain in self._gains:
                advance(generation, gain)
            self._recorder = Recorder(generation)

        prepared.on_start = resume
        running = asyncio.create_task(pipeline.run(prepared, lambda _: _Unread(), Nowhere()))
        try:
            await self._record_while(running)
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
        assert self._recorder is not None
        await self._write(Stage("finishing", int(time.time())), self._recorder.take_rest())

    async def _record_while(self, running: asyncio.Task[None]) -> None:
        began = checked = time.monotonic()
        pause = _SHORTEST_PAUSE_SECONDS
        while not (await asyncio.wait([running], timeout=pause))[0]:
            now = time.monotonic()
            pause = min(_SHORTEST_PAUSE_SECONDS + _PAUSE_PER_SECOND * (now - began), _LONGEST_PAUSE_SECONDS)
            if time.time() >= self._deadline:
                raise ApiError(504, f"The response did not end within {WINDOW_SECONDS} s", code="expired")
            if self._recorder is not None and (gain := self._recorder.take()) is not None:
                await self._write(Stage("in_progress"), gain)
                checked = now
            elif now - checked > _IDLE_CHECK_SECONDS:
                checked = now
                if await self._journal.is_superseded():
                    raise Superseded
        running.result()

    async def _write(self, stage: Stage, gain: Gain) -> None:
        data = msgspec.msgpack.encode(gain)
        async with self._work.journals.growing(self._work.owner, self._journal, len(data)):
            await self._journal.append(stage, data)
