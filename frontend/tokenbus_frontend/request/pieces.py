"""JSON that is too long to render at once. Its long parts are left as gaps, and filled as it is written."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

from orjson import Fragment, dumps

T = TypeVar("T")

PIECE_BYTES = 128 * 1024
_PIECE_SECONDS = 0.002
# Rendering this many logprobs, each with 20 alternatives, takes a few milliseconds.
_MOST_AT_ONCE = 256
# No JSON has this byte.
_GAP = b"\0"


class Later(Generic[T]):
    """Stands for a list of `items`, each as `render` gives it. They may have a `Later` inside."""

    def __init__(self, items: Iterable[T], render: Callable[[T], object], at_once: int = 1) -> None:
        self._items = items
        self._render = render
        self._at_once = at_once

    def parts(self) -> Iterator[bytes]:
        yield b"["
        rendered, comma = map(self._render, self._items), b""
        while batch := list(islice(rendered, self._at_once)):
            gaps = Gaps()
            yield from gaps.parts(comma + dumps(batch, default=gaps.stand_in)[1:-1])
            comma = b","
        yield b"]"


def listed(items: Collection[T], render: Callable[[T], object]) -> list[Any] | Later[T]:
    return list(map(render, items)) if len(items) <= _MOST_AT_ONCE else Later(items, render, at_once=16)


class Gaps(list[Iterable[bytes]]):
    """What belongs in the gaps that were left, in their order."""

    def leave(self, parts: Iterable[bytes]) -> bytes:
        self.append(parts)
        return _GAP

    def stand_in(self, value: object) -> Fragment:
        """The `default` for orjson."""
        if not isinstance(value, Later):
            raise TypeError
        return Fragment(self.leave(value.parts()))

    def fill(self, data: bytes) -> Iterator[bytes]:
        """`data` has all the gaps. A piece is rendered when it is asked for. An empty one is only a pause."""
        return _gathered(self.parts(data))

    def parts(self, data: bytes) -> Iterator[bytes]:
        first, *following = data.split(_GAP, len(self))
        pairs = list(zip(self, following, strict=True))
        self.clear()
        return _woven(first, pairs)


def pieces_of(content: object) -> Iterator[bytes]:
    gaps = Gaps()
    return gaps.fill(dumps(content, default=gaps.stand_in))


def slices_of(data: bytes) -> Iterator[bytes]:
    return (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))


def _woven(first: bytes, pairs: list[tuple[Iterable[bytes], bytes]]) -> Iterator[bytes]:
    yield first
    for filling, following in pairs:
        yield from filling
        yield following


def _gathered(parts: Iterator[bytes]) -> Iterator[bytes]:
    """By the clock too, since few bytes can take much work. The last piece has the last part's bytes."""
    piece, pause_at = bytearray(), time.monotonic() + _PIECE_SECONDS
    for part in filter(None, parts):
        if len(piece) >= PIECE_BYTES:
            yield bytes(piece)
            piece, pause_at = bytearray(), time.monotonic() + _PIECE_SECONDS
        elif time.monotonic() >= pause_at:
            yield b""
            pause_at = time.monotonic() + _PIECE_SECONDS
        piece += part
    yield bytes(piece)
