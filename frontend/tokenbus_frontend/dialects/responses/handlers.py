"""The routes that read or delete a stored response, and those that are refused."""

from typing import Annotated, Literal

import msgspec
from starlette.requests import Request

from tokenbus_frontend.dialects.common.body import parse_query
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import ApiError, invalid, unsupported


class PageQuery(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1, le=100)] = 20
    order: Literal["asc", "desc"] = "desc"
    after: str = ""
    before: str = ""


async def retrieve(request: Request, pipeline: Pipeline) -> Json:
    reason = "is not supported: a stream cannot be resumed. Retrieve the finished response instead"
    if request.query_params.get("stream", "false").lower() not in ("false", "0"):
        raise unsupported("stream", reason)
    if "starting_after" in request.query_params:
        raise unsupported("starting_after", reason)
    return await pipeline.store.response(pipeline.visit.owner, request.path_params["id"])


async def delete(request: Request, pipeline: Pipeline) -> Json:
    id = request.path_params["id"]
    await pipeline.store.delete(pipeline.visit.owner, id)
    return {"id": id, "object": "response.deleted", "deleted": True}


async def list_input_items(request: Request, pipeline: Pipeline) -> Json:
    """Every item that the model was given, those of earlier turns included."""
    query = parse_query(request, PageQuery)
    history = await pipeline.store.history(pipeline.visit.owner, request.path_params["id"])
    history.turns[-1].output = []
    items = _with_unique_ids(history.items)[:: 1 if query.order == "asc" else -1]
    if query.after:
        items = items[_position(items, query.after, "after") + 1 :]
    if query.before:
        items = items[: _position(items, query.before, "before")]
    page = items[: query.limit]
    first_id, last_id = (page[0]["id"], page[-1]["id"]) if page else ("", "")
    has_more = len(items) > query.limit
    return {"object": "list", "data": page, "first_id": first_id, "last_id": last_id, "has_more": has_more}


async def cancel(request: Request, pipeline: Pipeline) -> Json:
    message = "Only background responses can be cancelled, and they are not supported. Hang up instead"
    raise ApiError(400, message, code="unsupported_operation")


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
