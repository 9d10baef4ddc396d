"""Responses and the conversations that they form. A record is seen only by the `owner` that saved it."""

import asyncio
import time
from contextlib import nullcontext
from dataclasses import dataclass, field

from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.memory import current_claim
from tokenbus_frontend.request.meter import run_metered
from tokenbus_frontend.request.offload import BYTES_TO_PARSE, run_aside
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_frontend.store.blobs import Blob, Blobs
from tokenbus_frontend.store.holdings import Holdings
from tokenbus_frontend.store.records import Json, Record, Turn, key, links_after, pack, unpack
from tokenbus_frontend.store.stream import Reply, Stream
from tokenbus_protocol.process.bus import Bus

# Going on with a conversation renews the turns that are older than this share of the expiry. JetStream
# keeps everything that much longer, so a response's history lasts as long as the response.
_RENEWAL_SHARE = 0.5
# One conversation may take this share of the size cap, so that renewing it cannot evict it.
_CONVERSATION_SHARE = 0.25


@dataclass
class History:
    """A conversation's turns, oldest first, and how each is stored."""

    turns: list[Turn] = field(default_factory=list)
    blobs: list[Blob] = field(default_factory=list)

    @property
    def items(self) -> list[Json]:
        return [item for turn in self.turns for item in (*turn.input, *turn.output)]


class ResponseStore:
    def __init__(self, settings: FrontendSettings, bus: Bus) -> None:
        self._expiry = settings.store_expiry_seconds
        max_age = self._expiry * (1 + _RENEWAL_SHARE)
        self.stream = Stream(bus, max_age, settings.store_max_bytes)
        self._blobs = Blobs(self.stream)
        self._holdings = Holdings(self.stream, max_age)

    async def save(
        self, owner: str, response: Json, input: list[Json], output: list[Json], history: History
    ) -> None:
        id = response["id"]
        turn = Turn(id, len(history.turns), links_after(history.turns), input, output)
        turn_data, response_data = await run_aside(lambda: (pack(turn), pack(response)))
        info = await self.stream.call("INFO", {})
        size = len(turn_data) + len(response_data)
        self._check_size(size + sum(len(blob.data) for blob in history.blobs))
        renewed = {blob.key: blob.data for blob in self._fading(history, owner, info["state"])}
        size += sum(map(len, renewed.values()))
        saving = self._holdings.saving(owner, size, key(owner, id, "continued"), info)
        async with saving if owner else nullcontext(list[int]()) as sequences:
            turns = {key(owner, id, "turn"): turn_data} | renewed
            for written in await asyncio.gather(*[self._blobs.put(*each) for each in turns.items()]):
                sequences += written
            # Last, so that a response that can be found is whole.
            sequences += await self._blobs.put(key(owner, id, "response"), response_data)

    async def response(self, owner: str, id: str) -> Json:
        return (await _unpack_all([await self._response_blob(owner, id)], Json))[0]

    async def turn(self, owner: str, id: str) -> Turn:
        return (await self._last_turn(owner, id)).turns[0]

    async def history(self, owner: str, id: str) -> History:
        """Up to and including the response. It is whole, or this raises."""
        history = await self._last_turn(owner, id)
        while links := history.turns[0].links:
            found = await asyncio.gather(*[self._blobs.get(key(owner, link, "turn")) for link in links])
            blobs = [blob for blob in found if blob is not None]
            if len(blobs) < len(links):
                message = f"The conversation of {id!r} has lost an earlier turn. Send it again as `input`"
                raise ApiError(404, message, code="conversation_incomplete")
            history.blobs[:0] = blobs
            history.turns[:0] = await _unpack_all(blobs, Turn)
        return history

    async def mark_continued(self, owner: str, id: str) -> None:
        """From now on, deleting the response leaves its turn to the responses that follow it."""
        await self._blobs.put(key(owner, id, "continued"), b"")

    async def delete(self, owner: str, id: str) -> None:
        await self._blobs.delete(await self._response_blob(owner, id))
        turn, continued = await asyncio.gather(
            self._blobs.get(key(owner, id, "turn")), self._blobs.get(key(owner, id, "continued"))
        )
        if turn is not None and continued is None:
            await self._blobs.delete(turn)

    async def _response_blob(self, owner: str, id: str) -> Blob:
        blob = await self._blobs.get(key(owner, id, "response"))
        if blob is None or time.time() - blob.written_at > self._expiry:
            raise _not_found(id)
        return blob

    async def _last_turn(self, owner: str, id: str) -> History:
        _, blob = await asyncio.gather(
            self._response_blob(owner, id), self._blobs.get(key(owner, id, "turn"))
        )
        if blob is None:
            raise _not_found(id)
        return History(await _unpack_all([blob], Turn), [blob])

    def _fading(self, history: History, owner: str, state: Reply) -> list[Blob]:
        """The turns that age, or else the size cap, will take soonest."""
        is_filling = state["bytes"] > self.stream.max_bytes / 2
        safe_sequence = state["last_seq"] - state["messages"] // 2 if is_filling else state["first_seq"]
        if is_filling and (dropped := self._holdings.dropped_up_to(owner)):
            safe_sequence = (dropped + state["last_seq"]) // 2
        safe_time = time.time() - self._expiry * _RENEWAL_SHARE
        return [
            blob
            for blob in history.blobs
            if blob.written_at < safe_time or min(blob.sequences) < safe_sequence
        ]

    def _check_size(self, size: int) -> None:
        if size > (most := int(self.stream.max_bytes * _CONVERSATION_SHARE)):
            message = f"The conversation takes {size} bytes, but --store-max-bytes lets one take {most}"
            raise ApiError(413, message, field="store", code="too_large_to_store")


async def _unpack_all(blobs: list[Blob], shape: type[Record]) -> list[Record]:
    is_large = sum([len(blob.data) for blob in blobs]) > BYTES_TO_PARSE
    return await run_metered(
        current_claim.get(), is_large, lambda: [unpack(blob.data, shape) for blob in blobs]
    )


def _not_found(id: str) -> ApiError:
    message = f"Response with id {id[:100]!r} not found. It was never stored, was deleted or has expired"
    return ApiError(404, message, code="response_not_found")
