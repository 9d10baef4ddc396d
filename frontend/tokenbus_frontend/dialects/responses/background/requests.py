"""What a client does with a background response: begin, poll, cancel and delete it."""

import asyncio
import time
from functools import partial

import msgspec

from tokenbus_frontend.dialects.responses.background.reading import follow, gone
from tokenbus_frontend.dialects.responses.background.record import LINGER_SECONDS, Opening, Record, Stage, end
from tokenbus_frontend.dialects.responses.envelope import envelope
from tokenbus_frontend.dialects.responses.exchange import Exchange
from tokenbus_frontend.dialects.responses.item_ids import is_background
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json, Streamed
from tokenbus_frontend.pipeline.work import WINDOW_SECONDS
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import ApiError, invalid
from tokenbus_frontend.request.offload import run_aside
from tokenbus_frontend.store.journal import Journal, Superseded

_CANCEL_SECONDS = 10.0
_FINISHING_PAUSE_SECONDS = 0.05


async def submit(request: GenerationRequest, exchange: Exchange, pipeline: Pipeline) -> Json | Streamed:
    """All that can be refused is refused here, and not left for the client to poll for."""
    journals, visit, owner = pipeline.journals, pipeline.visit, pipeline.visit.owner
    await journals.require()
    await journals.queue.check_room("response", owner)
    await exchange.recall(pipeline.store, owner)
    await exchange.reserve(pipeline.store, owner)
    recipe, job = await pipeline.deferral().recipe_for(await pipeline.prepare(request))
    queued = {"status": "queued", "background": True, "store": True, "output": []}
    response = envelope(exchange, request, job) | queued
    opening = Opening(recipe, exchange.fields, exchange.items, visit.id)
    entries = await run_aside(lambda: [msgspec.json.encode(each) for each in (response, opening)])
    size = sum(map(len, entries))
    visit.claim.grow_now(size)
    journal = await journals.begin(owner, request.id, Stage, size)
    for entry in entries:
        await journal.append(Stage("queued"), entry, time.time() + WINDOW_SECONDS + LINGER_SECONDS)
    await journals.queue.add("response", owner, request.id, needs=request.id)
    pipeline.deferral().leave()
    return Streamed(partial(follow, pipeline, request.id, -1)) if request.stream else response


async def current(pipeline: Pipeline, id: str) -> Json:
    """Any response, as it is now."""
    owner = pipeline.visit.owner
    if (journal := await _journal_of(pipeline, id)) is not None and journal.state.status != "completed":
        record = Record(pipeline.journals.at(owner, id, Stage))
        if await record.read_envelope():
            return record.shown(journal.state)
    return await pipeline.store.response(owner, id)


async def stream(pipeline: Pipeline, id: str, after: int) -> Streamed:
    if not is_background(id):
        await pipeline.store.response(pipeline.visit.owner, id)
        raise invalid("stream", "works only for a response that was made with `background: true`")
    if await _journal_of(pipeline, id) is None:
        raise gone(id)
    return Streamed(partial(follow, pipeline, id, after))


async def unfinished_input(pipeline: Pipeline, id: str) -> list[Json] | None:
    """None unless only its journal has it."""
    if (journal := await _journal_of(pipeline, id)) is None or journal.state.status == "completed":
        return None
    record = Record(pipeline.journals.at(pipeline.visit.owner, id, Stage))
    return record.opening.items if await record.read_opening() else None


async def refuse_to_follow_unfinished(pipeline: Pipeline, previous: str | None) -> None:
    if previous and (journal := await _journal_of(pipeline, previous)) and not journal.state.has_ended:
        raise invalid("previous_response_id", "names a background response that has not ended yet")


async def stop(pipeline: Pipeline, id: str) -> Journal[Stage] | None:
    """Cancel it, unless it has all its tokens. Its writer's next entry then fails."""
    deadline = time.monotonic() + _CANCEL_SECONDS
    while (journal := await _journal_of(pipeline, id)) is not None and not journal.state.has_ended:
        if time.monotonic() > deadline:
            raise ApiError(409, "The response is being stored. Try again", code="conflict", retry_after=1)
        try:
            if journal.state.status == "finishing":
                await asyncio.sleep(_FINISHING_PAUSE_SECONDS)
            else:
                await end(journal, "cancelled")
        except Superseded:
            continue
    return journal


async def _journal_of(pipeline: Pipeline, id: str) -> Journal[Stage] | None:
    return await pipeline.journals.find(pipeline.visit.owner, id, Stage) if is_background(id) else None
