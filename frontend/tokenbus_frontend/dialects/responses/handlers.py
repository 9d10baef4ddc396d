"""The routes that read, cancel or delete a stored response."""

from typing import Annotated, Literal

import msgspec
from starlette.requests import Request

from tokenbus_frontend.dialects.common.body import parse_query
from tokenbus_frontend.dialects.responses.background import requests as background
from tokenbus_frontend.dialects.responses.item_ids import is_background
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json, Streamed
from tokenbus_frontend.request.errors import ApiError, invalid


class PageQuery(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1, le=100)] = 20
    order: Literal["asc", "desc"] = "desc"
    after: str = ""
    before: str = ""


class StreamQuery(msgspec.Struct):
    stream: bool = False
    starting_after: Annotated[int, msgspec.Meta(ge=-1)] = -1


async def retrieve(request: Request, pipeline: Pipeline) -> Json | Streamed:
    query, id = parse_query(request, StreamQuery), request.path_params["id"]
    if query.stream:
        return await background.stream(pipeline, id, query.starting_after)
    if query.starting_after >= 0:
        raise invalid("starting_after", "needs `stream=true`")
    return await background.current(pipeline, id)


async def delete(request: Request, pipeline: Pipeline) -> Json:
    id = request.path_params["id"]
    if (journal := await background.stop(pipeline, id)) is not None:
        await journal.delete()
    try:
        await pipeline.store.delete(pipeline.visit.owner, id)
    except ApiError as error:
        if journal is None or error.status != 404:
            raise
    return {"id": id, "object": "response.deleted", "deleted": True}


async def list_input_items(request: Request, pipeline: Pipeline) -> Json:
    """Every item that the model was given, those of earlier turns included."""
    query, id = parse_query(request, PageQuery), request.path_params["id"]
    if (items := await background.unfinished_input(pipeline, id)) is None:
        history = await pipeline.store.history(pipeline.visit.owner, id)
        history.turns[-1].output = []
        items = history.items
    items = _with_unique_ids(items)[:: 1 if query.order == "asc" else -1]
    if query.after:
        items = items[_position(items, query.after, "after") + 1 :]
    if query.before:
        items = items[: _position(items, query.before, "before")]
    page = items[: query.limit]
    first_id, last_id = (page[0]["id"], page[-1]["id"]) if page else ("", "")
    has_more = len(items) > query.limit
    return {"object": "list", "data": page, "first_id": first_id, "last_id": last_id, "has_more": has_more}


async def cancel(request: Request, pipeline: Pipeline) -> Json:
    if not is_background(id := request.path_params["id"]):
        message = "Only a background response can be cancelled. For any other, hang up"
        raise ApiError(400, message, code="unsupported_operation")
    await background.stop(pipeline, id)
    return await background.current(pipeline, id)


async def compact(request: Request, pipeline: Pipeline) -> Json:
    """Released here, though no route has it now."""
    raise ApiError(400, "Compaction is a generating route: see `compaction`", code="unsupported_operation")


def _with_unique_ids(items: list[Json]) -> list[Json]:
    """Clients do repeat ids, and a repeated cursor would make paging loop for ever."""
    seen: set[str] = set()
    for position, item in enumerate(items):
        while item["id"] in seen:
            item["id"] += f"_{position}"
        seen.add(item["id"])
    return items


def _position(items: list[Json], id: str, field: str) -> int:
    for position, item in enumerate(items):
        if item["id"] == id:
            return position
    raise invalid(field, f"is {id[:100]!r}, which is not an item of this list")
