"""From a journal to events. Each reader renders them anew, as does the frontend that stores the result."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from tokenbus_frontend.dialects.responses.background.encoder import RECORD_ENDED, BackgroundEncoder
from tokenbus_frontend.dialects.responses.background.record import LINGER_SECONDS, Record, Stage
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.replay import Gain, Nowhere
from tokenbus_frontend.pipeline.reply import Sink
from tokenbus_frontend.request.errors import ApiError, shutting_down

_SHORTEST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.25


async def follow(pipeline: Pipeline, id: str, after: int, sink: Sink) -> None:
    record, owner = await _opened(pipeline, id), pipeline.visit.owner
    encoder = partial(BackgroundEncoder, record, await record.exchange(pipeline.store, owner), after)
    await pipeline.deferral().replay(record.opening.recipe, _as_they_come(pipeline, record), encoder, sink)


async def store_result(pipeline: Pipeline, id: str) -> Generation:
    """Of a journal that has every token. Whoever does it, and however often, stores the same."""
    record, owner, sink = await _opened(pipeline, id), pipeline.visit.owner, Nowhere()
    exchange = await record.exchange(pipeline.store, owner)
    await exchange.reserve(pipeline.store, owner)
    encoder = partial(BackgroundEncoder, record, exchange, -1)
    generation = await pipeline.deferral().replay(record.opening.recipe, record.gains(), encoder, sink)
    if sink.error is not None:
        raise sink.error
    return generation


async def _opened(pipeline: Pipeline, id: str) -> Record:
    record = Record(pipeline.journals.at(pipeline.visit.owner, id, Stage))
    if not await record.read_opening():
        raise gone(id)
    return record


async def _as_they_come(pipeline: Pipeline, record: Record) -> AsyncIterator[Gain]:
    """The last waits until the response is stored, so a client that has seen the end can go on from it."""
    id, last, pause = record.envelope["id"], None, _SHORTEST_PAUSE_SECONDS
    while True:
        async for gain in record.gains():
            pause = _SHORTEST_PAUSE_SECONDS
            if gain.finish is None:
                yield gain
            else:
                last = gain
        if record.journal.state.has_ended:
            break
        if pipeline.deferral().is_closing:
            raise shutting_down()
        if pause == _LONGEST_PAUSE_SECONDS and not await pipeline.journals.find(
            pipeline.visit.owner, id, Stage
        ):
            raise gone(id)
        await asyncio.sleep(pause)
        pause = min(pause * 1.25, _LONGEST_PAUSE_SECONDS)
    if last is None or record.journal.state.status != "completed":
        raise ApiError(409, "The response has ended", code=RECORD_ENDED)
    yield last


def gone(id: str) -> ApiError:
    message = f"There is no stream of {id[:100]!r}. One is kept for {LINGER_SECONDS} s after its end"
    return ApiError(404, message, code="response_not_found")
