"""The routes of /v1/batches. A batch's own journal has only its changes of status."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace
from starlette.requests import Request

from tokenbus_frontend.dialects.batches.files import Lifetime, find_file
from tokenbus_frontend.dialects.batches.listing import page_of
from tokenbus_frontend.dialects.batches.replies import Batch, Endpoint, File, dated_id
from tokenbus_frontend.dialects.batches.results import results_of
from tokenbus_frontend.dialects.common.body import parse_fields, parse_query
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.pipeline.work import WINDOW_SECONDS
from tokenbus_frontend.request.errors import ApiError, invalid
from tokenbus_frontend.store.journal import Journal, Superseded
from tokenbus_frontend.store.journals import Journals

_Metadata = dict[Annotated[str, msgspec.Meta(max_length=64)], Annotated[str, msgspec.Meta(max_length=512)]]


class OutputExpiry(msgspec.Struct):
    anchor: Literal["created_at"]
    seconds: Lifetime


class BatchFields(msgspec.Struct):
    input_file_id: str
    endpoint: Endpoint
    completion_window: Literal["24h"] | None = None
    metadata: Annotated[_Metadata, msgspec.Meta(max_length=16)] | None = None
    output_expires_after: OutputExpiry | None = None


class BatchQuery(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1, le=100)] = 20
    after: str = ""


class Kept(msgspec.Struct):
    batch: Batch
    input: File
    output_seconds: int


async def create(request: Request, pipeline: Pipeline) -> Json:
    fields = parse_fields(await pipeline.read_json(request), BatchFields)
    journals, owner, lifetime = (
        pipeline.journals,
        pipeline.visit.owner,
        pipeline.settings.store_expiry_seconds,
    )
    _, file = await find_file(pipeline, fields.input_file_id, "input_file_id")
    if file.purpose != "batch":
        raise invalid("input_file_id", "names a batch's output, not an upload")
    pipeline.deferral().check_budget()
    await journals.queue.check_room("batch", owner)
    now = int(time.time())
    batch = Batch(
        id=dated_id("batch_"),
        endpoint=fields.endpoint,
        input_file_id=file.id,
        metadata=fields.metadata,
        created_at=now,
        expires_at=now + WINDOW_SECONDS,
    )
    kept = Kept(batch, file, fields.output_expires_after.seconds if fields.output_expires_after else lifetime)
    journal = await journals.begin(owner, batch.id, Kept, 0)
    await journal.append(kept, expires_at=batch.expires_at + max(lifetime, kept.output_seconds))
    try:
        await journals.queue.add("batch", owner, batch.id, needs=file.id)
    except ApiError:
        await journals.discard(journal)
        raise
    return await _shown(journals, owner, batch)


async def retrieve(request: Request, pipeline: Pipeline) -> Json:
    journal = await _find(pipeline, request.path_params["id"])
    return await _shown(pipeline.journals, pipeline.visit.owner, journal.state.batch)


async def list_batches(request: Request, pipeline: Pipeline) -> Json:
    query, journals, owner = parse_query(request, BatchQuery), pipeline.journals, pipeline.visit.owner

    async def read(id: str) -> Json | None:
        journal = await journals.find(owner, id, Kept)
        return None if journal is None else await _shown(journals, owner, journal.state.batch)

    return await page_of(await journals.names(owner, "batch_"), read, query.after, query.limit, "desc")


async def cancel(request: Request, pipeline: Pipeline) -> Json:
    journal = await _find(pipeline, request.path_params["id"])
    batch = await update(journal, partial(_cancelling, int(time.time())))
    if batch.status not in ("cancelling", "cancelled"):
        raise ApiError(400, f"The batch cannot be cancelled: it has {batch.status}", code="batch_ended")
    return await _shown(pipeline.journals, pipeline.visit.owner, batch)


async def update(journal: Journal[Kept], change: Callable[[Batch], Batch]) -> Batch:
    """One that has ended stays as it is."""
    while not (batch := journal.state.batch).has_ended and (changed := change(batch)) != batch:
        try:
            await journal.append(replace(journal.state, batch=changed))
        except Superseded:
            if not await journal.skip_to_end():
                raise
        else:
            return changed
    return batch


def _cancelling(now: int, batch: Batch) -> Batch:
    return replace(batch, status="cancelling", cancelling_at=batch.cancelling_at or now)


async def _find(pipeline: Pipeline, id: str) -> Journal[Kept]:
    journal = (
        await pipeline.journals.find(pipeline.visit.owner, id, Kept) if id.startswith("batch_") else None
    )
    if journal is None:
        raise ApiError(404, f"There is no batch {id[:100]!r}, or it has been removed", code="batch_not_found")
    return journal


async def _shown(journals: Journals, owner: str, batch: Batch) -> Json:
    if batch.in_progress_at and not batch.has_ended:
        results = results_of(journals, owner, batch.id)
        await results.skip_to_end()
        batch = results.state.shown_in(batch)
    shown: Json = msgspec.to_builtins(batch)
    return shown
