"""A page of a key's files or batches."""

import asyncio
from collections.abc import Awaitable, Callable

from tokenbus_frontend.pipeline.dialect import Json

_READ_AT_ONCE = 32


async def page_of(
    names: list[str], read: Callable[[str], Awaitable[Json | None]], after: str, limit: int, order: str
) -> Json:
    """`names` are oldest first. `after` may be one that is gone, as when a client deletes what it lists."""
    if order == "desc":
        names = [name for name in reversed(names) if not after or name < after]
    else:
        names = [name for name in names if name > after]
    found: list[Json] = []
    for start in range(0, len(names), _READ_AT_ONCE):
        found += filter(None, await asyncio.gather(*map(read, names[start : start + _READ_AT_ONCE])))
        if len(found) > limit:
            break
    data = found[:limit]
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return {
        "object": "list",
        "data": data,
        "first_id": first,
        "last_id": last,
        "has_more": len(found) > limit,
    }
