"""What one WebSocket remembers, so that a response that was not stored can still be continued."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from tokenbus_frontend.pipeline.dialect import Json

_MOST_LANES = 32


class Remembered(NamedTuple):
    response_id: str
    # The whole conversation as JSON, which is smaller than its objects and has a known size.
    data: bytes
    # The calls that were announced and then cut. A client may answer them all the same.
    cut_calls: tuple[str, ...]

    @property
    def items(self) -> list[Json]:
        items: list[Json] = msgspec.json.decode(self.data)
        return items


class Memory:
    """The last response of each lane. Past its limits, the lanes that were used longest ago are forgotten."""

    def __init__(self, max_bytes: int, claim: Callable[[int], bool] = lambda size: True) -> None:
        """`claim` says whether there is memory for so many bytes in all."""
        self._claim = claim
        self._max_bytes = max_bytes
        self._lanes: dict[str | None, Remembered] = {}

    def find(self, response_id: str | None) -> Remembered | None:
        return next((each for each in self._lanes.values() if each.response_id == response_id), None)

    def keep(self, lane: str | None, response_id: str, items: list[Json], cut_calls: tuple[str, ...]) -> None:
        lanes, data = self._lanes, msgspec.json.encode(items)
        lanes.pop(lane, None)
        if len(data) <= self._max_bytes:
            lanes[lane] = Remembered(response_id, data, cut_calls)
        while not self._fits() and lanes:
            del lanes[next(iter(lanes))]

    def _fits(self) -> bool:
        size = sum(len(each.data) for each in self._lanes.values())
        return len(self._lanes) <= _MOST_LANES and size <= self._max_bytes and self._claim(size)

    def forget(self, lane: str | None, response_id: str | None) -> None:
        if lane in self._lanes and self._lanes[lane].response_id == response_id:
            del self._lanes[lane]
