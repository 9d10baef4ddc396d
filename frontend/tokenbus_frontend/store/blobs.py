"""Values of any size, each cut into messages that fit the bus.

A value's first message is at `KEY.0` and starts with the number of pieces, in four bytes. Piece `i` of
`n` is at `KEY.n-i`. A key's value never changes, so writing it again only renews its life.
"""

import asyncio
import base64
from dataclasses import dataclass
from datetime import datetime

from tokenbus_frontend.request.memory import current_claim
from tokenbus_frontend.store.stream import NO_MESSAGE, Reply, Stream

# Of a value as it is read: in base64, in pieces and whole.
_COPIES = 3


@dataclass(frozen=True)
class Blob:
    key: str
    data: bytes
    # By the server's clock.
    written_at: float
    sequences: list[int]


class Blobs:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    async def put(self, key: str, data: bytes) -> list[int]:
        """Returns the sequence numbers of its messages."""
        count = len(data) // self._stream.piece_bytes + 1
        size = len(data) // count + 1
        rest = [(f"{key}.{count}-{at}", data[at * size : (at + 1) * size]) for at in range(1, count)]
        sequences = await asyncio.gather(*[self._stream.publish(*piece) for piece in rest])
        # Last, so that a reader who finds it finds the rest.
        return [await self._stream.publish(f"{key}.0", count.to_bytes(4) + data[:size]), *sequences]

    async def get(self, key: str) -> Blob | None:
        if not (first := await self._message(f"{key}.0")):
            return None
        head = base64.b64decode(first["data"])
        count = int.from_bytes(head[:4])
        current_claim.get().grow_now(_COPIES * count * len(head))
        rest = await asyncio.gather(*[self._message(f"{key}.{count}-{at}") for at in range(1, count)])
        if not all(rest):
            return None
        data = b"".join([head[4:], *[base64.b64decode(message.get("data", "")) for message in rest]])
        written_at = datetime.fromisoformat(first["time"]).timestamp()
        return Blob(key, data, written_at, [message["seq"] for message in (first, *rest)])

    async def delete(self, blob: Blob) -> None:
        await self._stream.delete(blob.sequences)

    async def _message(self, key: str) -> Reply:
        # The leader answers this call, unlike a direct get, so another frontend's write is always seen.
        query = {"last_by_subj": f"{self._stream.prefix}.{key}"}
        message: Reply = (await self._stream.call("MSG.GET", query, NO_MESSAGE)).get("message", {})
        return message
