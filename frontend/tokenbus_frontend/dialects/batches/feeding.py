"""Keeps enough of a batch's lines open to fill the workers, and no more."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator

from tokenbus_frontend.dialects.batches import answering
from tokenbus_frontend.dialects.batches.lines import Line, parse_line
from tokenbus_frontend.dialects.batches.results import Result, ResultWriter
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import GeneratingRoute
from tokenbus_frontend.pipeline.work import Assignment, may_pass, uninterrupted
from tokenbus_frontend.request.errors import ApiError, internal_error
from tokenbus_frontend.request.events import Usage

logger = logging.getLogger(__name__)

# Open lines for each slot: one that runs, and one that is ready to.
_DEPTH = 2
_FEWEST_OPEN = 8
# The part of the frontend's memory from which a key's batches open no more, so its other requests find room.
_MEMORY_SHARE = 1 / 4
_PAUSE_SECONDS = 0.01
_LIMIT_PAUSE_SECONDS = 0.05


class Feeder:
    def __init__(
        self, work: Assignment, route: GeneratingRoute, writer: ResultWriter, open: Counter[tuple[str, str]]
    ) -> None:
        """`open` counts lines by key and model, for all batches of this frontend."""
        self._work = work
        self._route = route
        self._writer = writer
        self._open = open
        self._own = 0

    async def feed(self, lines: AsyncIterator[tuple[int, bytes]]) -> None:
        """Until each has its result written. The first failure to write one ends all."""
        try:
            async with asyncio.TaskGroup() as group:
                async for number, text in lines:
                    if number not in self._writer.answered:
                        # One at a time, so that only one waits at the key's limits.
                        has_entered = asyncio.Event()
                        group.create_task(self._carry(number, text, has_entered))
                        await has_entered.wait()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _carry(self, number: int, text: bytes, has_entered: asyncio.Event) -> None:
        work, batch = self._work, self._work.name
        async with work.visit("/v1/batches", answering.request_id(batch, number), books=False) as pipeline:
            line = await self._parse(pipeline, text)
            place = (work.owner, str(line.body.get("model") or ""))
            await self._wait_for_room(pipeline, place)
            self._open[place] += 1
            self._own += 1
            try:
                outcome = await self._outcome(pipeline, line, len(text), has_entered)
                result = answering.answered(batch, number, line.custom_id, outcome)
                await uninterrupted(self._commit(pipeline, result, outcome))
            finally:
                self._own -= 1
                self._open[place] -= 1
                if not self._open[place]:
                    del self._open[place]

    async def _parse(self, pipeline: Pipeline, text: bytes) -> Line:
        """Without a limit on its length, which was checked once."""
        while True:
            try:
                return await parse_line(text, self._route.paths[0], len(text), pipeline.visit.claim)
            except ApiError as error:
                if not may_pass(error):
                    raise
            await asyncio.sleep(1)

    async def _wait_for_room(self, pipeline: Pipeline, place: tuple[str, str]) -> None:
        memory = self._work.services.memory
        while True:
            most = max(_FEWEST_OPEN, _DEPTH * (pipeline.capacity(place[1]) or 0))
            is_heavy = self._own and memory.by_owner[place[0]] > _MEMORY_SHARE * memory.size
            if self._open[place] < most and not is_heavy:
                return
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _outcome(
        self, pipeline: Pipeline, line: Line, size: int, has_entered: asyncio.Event
    ) -> bytes | ApiError:
        try:
            try:
                await self._enter(pipeline)
            finally:
                has_entered.set()
            return await answering.answer(pipeline, self._route, line, size)
        except ApiError as error:
            return error.with_traceback(None)
        except Exception:
            logger.exception("A line of %s failed", self._work.name)
            return internal_error()

    async def _enter(self, pipeline: Pipeline) -> None:
        gate = self._work.services.gate
        while True:
            try:
                if gate.has_room_for_bulk(self._work.owner):
                    return await gate.reenter(pipeline.visit, requests=1)
            except ApiError as error:
                if not may_pass(error):
                    raise
            await asyncio.sleep(_LIMIT_PAUSE_SECONDS)

    async def _commit(self, pipeline: Pipeline, result: Result, outcome: bytes | ApiError) -> None:
        visit, writer, work = pipeline.visit, self._writer, self._work
        async with work.journals.growing(work.owner, writer.journal, len(result.text)):
            if (generation := visit.generation) is not None and generation.order.is_admitted:
                writer.add(result, generation.model.card.names[0], generation.spent())
            else:
                writer.add(result, None, Usage())
            await writer.write_up_to(result.line)
        for page in writer.journal.state.pages(work.name, work.owner):
            work.services.gate.charge_here(page)
        visit.error = outcome if isinstance(outcome, ApiError) else None
        visit.status = visit.error.status if visit.error else 200
