"""Takes a batch from wherever its journals have got to: check the file, answer the lines, make the files."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from functools import partial

from msgspec.structs import replace

from tokenbus_frontend.dialects.batches import answering
from tokenbus_frontend.dialects.batches.batches import Kept, update
from tokenbus_frontend.dialects.batches.feeding import Feeder
from tokenbus_frontend.dialects.batches.files import PARTS, Held, content, part_id
from tokenbus_frontend.dialects.batches.lines import Review, lines_in, parse_line
from tokenbus_frontend.dialects.batches.replies import Batch, Counts, File, Outcome, Problem, Problems
from tokenbus_frontend.dialects.batches.results import ResultWriter, Totals, results_name, results_of
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import GeneratingRoute, Route
from tokenbus_frontend.pipeline.work import Assignment, may_pass
from tokenbus_frontend.request.errors import ApiError, unknown_model
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.request.memory import current_claim
from tokenbus_frontend.store.journal import Journal, Superseded

_WATCH_SECONDS = 0.5
_ERRORS_AT_ONCE = 500
_LEFT_OUT: dict[Outcome, dict[str, str]] = {
    "cancelled": {
        "code": "batch_cancelled",
        "message": "The batch was cancelled before this line was answered",
    },
    "expired": {"code": "batch_expired", "message": "The batch's time ran out before this line was answered"},
    "failed": {"code": "storage_full", "message": "There was no room for more results (--work-max-bytes)"},
}


class BatchRunner:
    def __init__(self, routes: Iterable[Route]) -> None:
        self._routes = {route.paths[0]: route for route in routes if isinstance(route, GeneratingRoute)}
        self._open = Counter[tuple[str, str]]()

    async def run(self, work: Assignment) -> None:
        journal = work.journals.at(work.owner, work.name, Kept)
        if await journal.skip_to_end() and not journal.state.batch.has_ended:
            await _Run(work, journal, self._routes[journal.state.batch.endpoint], self._open).to_end()


class _Run:
    def __init__(
        self, work: Assignment, journal: Journal[Kept], route: GeneratingRoute, open: Counter[tuple[str, str]]
    ) -> None:
        self._work = work
        self._journal = journal
        self._results = results_of(work.journals, work.owner, work.name)
        self._writer = ResultWriter(self._results)
        self._feeder = Feeder(work, route, self._writer, open)

    @property
    def _batch(self) -> Batch:
        return self._journal.state.batch

    async def to_end(self) -> None:
        try:
            if self._batch.in_progress_at:
                self._work.note("resumed")
            else:
                await self._check()
            if not self._batch.has_ended:
                await self._answer()
        except ApiError as error:
            if isinstance(error, Superseded) or may_pass(error):
                raise
            await self._end("failed", [Problem(error.code or "failed", error.message)])

    async def _check(self) -> None:
        work = self._work
        async with work.visit("/v1/batches", work.name) as pipeline:
            work.services.gate.recognise(pipeline.visit)
            limit = pipeline.settings.max_body_bytes
            review = Review(self._batch.endpoint, limit, partial(_checked_model, pipeline))
            await review.read(self._input())
        if review.problems:
            await self._end("failed", review.problems)
            return
        model = review.models.pop() if len(review.models) == 1 else None

        def begun(batch: Batch) -> Batch:
            status = "in_progress" if batch.status == "validating" else batch.status
            now, counts = batch.in_progress_at or int(time.time()), Counts(review.total)
            return replace(batch, status=status, in_progress_at=now, request_counts=counts, model=model)

        await update(self._journal, begun)

    async def _answer(self) -> None:
        results, work = self._results, self._work
        await self._writer.catch_up()
        if not results.sequence:
            await work.journals.queue.add("sweep", work.owner, results_name(work.name))
            await results.append(Totals(), expires_at=self._journal.expires_at)
        outcome = results.state.stopped or self._reason_to_stop() or await self._feed()
        is_full = outcome == "failed"
        if len(self._writer.answered) < self._batch.request_counts.total:
            await results.append(replace(results.state, stopped=outcome))
            try:
                await self._leave_out_the_rest(outcome)
            except ApiError as error:
                if error.code != "storage_full":
                    raise
                is_full = True
        await self._end(outcome, [Problem("storage_full", _LEFT_OUT["failed"]["message"])] if is_full else [])

    async def _feed(self) -> Outcome:
        feeding = asyncio.create_task(self._feeder.feed(self._lines()))
        try:
            while not (await asyncio.wait([feeding], timeout=_WATCH_SECONDS))[0]:
                # The end is not reached without it.
                with contextlib.suppress(ApiError):
                    await self._charge()
                await self._journal.skip_to_end()
                if (reason := self._reason_to_stop()) is not None:
                    return reason
            feeding.result()
        except ApiError as error:
            if error.code != "storage_full":
                raise
            return "failed"
        finally:
            feeding.cancel()
            await asyncio.gather(feeding, return_exceptions=True)
        return "completed"

    def _reason_to_stop(self) -> Outcome | None:
        if self._batch.cancelling_at:
            return "cancelled"
        return "expired" if time.time() >= self._batch.expires_at else None

    async def _leave_out_the_rest(self, outcome: Outcome) -> None:
        writer, batch, claim, waiting = self._writer, self._batch, current_claim.get(), []
        journals, owner = self._work.journals, self._work.owner
        async for number, text in self._lines():
            if number not in writer.answered:
                before = claim.size
                custom_id = (await parse_line(text, batch.endpoint, len(text), claim)).custom_id
                claim.shrink(claim.size - before)
                result = answering.left_out(batch.id, number, custom_id, _LEFT_OUT[outcome])
                async with journals.growing(owner, writer.journal, len(result.text), closes=True):
                    writer.add(result, None, Usage())
                    waiting.append(number)
                    # Room is checked against what is written, so little may be held back.
                    if len(waiting) % _ERRORS_AT_ONCE == 0 or not writer.journal.unchecked_bytes:
                        await writer.write_up_to(number)
        if waiting:
            await writer.write_up_to(waiting[-1])

    async def _end(self, outcome: Outcome, problems: list[Problem]) -> None:
        await self._charge()
        totals, now = self._results.state, int(time.time())
        ids: list[str | None] = [None, None]
        if self._results.sequence:
            expires_at = now + self._journal.state.output_seconds
            await self._results.append(totals, expires_at=expires_at)
            sizes = zip(PARTS, (totals.output_bytes, totals.error_bytes), strict=True)
            ids = [
                await self._make_file(part, size, now, expires_at) if size else None for part, size in sizes
            ]

        def ended(batch: Batch) -> Batch:
            status = "cancelled" if batch.cancelling_at and outcome == "completed" else outcome
            batch = replace(totals.shown_in(batch), status=status, **{f"{status}_at": now})
            errors, finalizing_at = Problems(problems) if problems else None, batch.completed_at
            return replace(
                batch, output_file_id=ids[0], error_file_id=ids[1], errors=errors, finalizing_at=finalizing_at
            )

        self._work.note((await update(self._journal, ended)).status)

    async def _make_file(self, part: str, size: int, now: int, expires_at: int) -> str:
        work = self._work
        id, name = part_id(work.name, part), f"{work.name}_{part}.jsonl"
        file = File(
            id=id, bytes=size, created_at=now, expires_at=expires_at, filename=name, purpose="batch_output"
        )
        await work.journals.queue.add("sweep", work.owner, id)
        # An earlier holder of the batch may have got this far.
        with contextlib.suppress(Superseded):
            await work.journals.at(work.owner, id, Held).append(Held(file, work.name), expires_at=expires_at)
        return id

    async def _charge(self) -> None:
        """From the journal's totals, so a line counts once if its result does."""
        for page in self._results.state.pages(self._work.name, self._work.owner):
            await self._work.services.gate.charge(page)

    def _input(self) -> AsyncIterator[bytes]:
        return content(self._work.journals, self._work.owner, self._journal.state.input)

    def _lines(self) -> AsyncIterator[tuple[int, bytes]]:
        return lines_in(self._input(), self._journal.state.input.bytes)


def _checked_model(pipeline: Pipeline, asked: object) -> str | None:
    """Later, an unknown model is taken for one whose workers are away."""
    name = pipeline.name_or_default(asked if isinstance(asked, str) else None)
    if name and pipeline.capacity(name) is None:
        raise unknown_model(name)
    return name
