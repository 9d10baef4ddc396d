"""A background response's journal: its envelope, its request, what it has gained, and how it ended."""

import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Literal

import msgspec

from tokenbus_frontend.dialects.responses.exchange import Exchange
from tokenbus_frontend.dialects.responses.fields import ResponseFields
from tokenbus_frontend.http.json_weight import json_weight
from tokenbus_frontend.pipeline.deferral import Recipe
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.pipeline.replay import Gain
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.memory import current_claim
from tokenbus_frontend.request.offload import BYTES_TO_PARSE, run_aside_if
from tokenbus_frontend.store.journal import Journal
from tokenbus_frontend.store.responses import ResponseStore

# How long a stream can still be read after its end.
LINGER_SECONDS = 600

# "finishing" has every token, but is not in the response store yet.
Status = Literal["queued", "in_progress", "finishing", "completed", "failed", "cancelled"]


class Failure(msgspec.Struct):
    status: int
    message: str
    field: str | None
    code: str | None

    def error(self) -> ApiError:
        return ApiError(self.status, self.message, field=self.field, code=self.code)


class Stage(msgspec.Struct, omit_defaults=True):
    status: Status
    # When the last token came.
    finished_at: int | None = None
    failure: Failure | None = None
    # Whoever clears this charges for what it had gained.
    is_unpaid: bool = False

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed", "cancelled")


class Opening(msgspec.Struct):
    recipe: Recipe
    fields: ResponseFields
    # With those of earlier turns, which may be deleted meanwhile.
    items: list[Json]
    request_id: str


class Record:
    def __init__(self, journal: Journal[Stage]) -> None:
        self.journal = journal
        self.envelope: Json
        self.opening: Opening

    async def read_envelope(self) -> bool:
        """False if there is none."""
        if (data := await self._next()) is not None:
            await current_claim.get().grow(json_weight(data))
            self.envelope = await run_aside_if(len(data) > BYTES_TO_PARSE, partial(msgspec.json.decode, data))
        return data is not None

    async def read_opening(self) -> bool:
        if not await self.read_envelope() or (data := await self._next()) is None:
            return False
        await current_claim.get().grow(json_weight(data))
        decode = partial(msgspec.json.decode, data, type=Opening)
        self.opening = await run_aside_if(len(data) > BYTES_TO_PARSE, decode)
        return True

    async def gains(self) -> AsyncIterator[Gain]:
        """Those that it has not passed yet."""
        async for data in self.journal.entries():
            if data:
                yield msgspec.msgpack.decode(data, type=Gain)

    async def exchange(self, store: ResponseStore, owner: str) -> Exchange:
        exchange = Exchange(self.opening.fields, self.opening.items)
        exchange.remembered = []
        await exchange.recall(store, owner)
        return exchange

    def shown(self, stage: Stage) -> Json:
        """The response at any stage but "completed". It has output only then."""
        shown = self.envelope | {"status": "in_progress" if stage.status == "finishing" else stage.status}
        if (failure := stage.failure) is not None:
            codes = {400: "invalid_prompt", 429: "rate_limit_exceeded"}
            shown["error"] = {"code": codes.get(failure.status, "server_error"), "message": failure.message}
        return shown

    async def _next(self) -> bytes | None:
        return await anext(self.journal.entries(), None)


async def end(journal: Journal[Stage], status: Status, error: ApiError | None = None) -> None:
    failure = None if error is None else Failure(error.status, error.message[:2000], error.field, error.code)
    stage = Stage(status, journal.state.finished_at, failure, is_unpaid=status == "cancelled")
    await journal.append(stage, expires_at=time.time() + LINGER_SECONDS)
