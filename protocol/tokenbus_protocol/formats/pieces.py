"""Compares renderings marker by marker, so that two markers that start alike have nothing in common."""

import re
from collections.abc import Iterable
from itertools import takewhile

_ANGLED = r"<[^<>\n\0]{1,64}>"
_SYMBOL = r"[^\w\s\0-\x7f]"
# As in [THINK], {name}, ◁think▷ and @@think@@.
_BRACKETED = (r"\[/?\w+\]", r"\{\w+\}", rf"{_SYMBOL}[\w/|:-]+{_SYMBOL}", r"([@%#$~])\1[\w/-]+\1\1")


class Pieces:
    def __init__(self, markers: Iterable[str]) -> None:
        """`markers` are the added tokens. Others are known by their brackets."""
        known = [re.escape(marker) for marker in sorted(markers, key=len, reverse=True) if marker.strip()]
        self._piece = re.compile("|".join([_ANGLED, *known, *_BRACKETED, r"\w+|\s+|."]))

    def of(self, text: str) -> list[str]:
        return [piece[0] for piece in self._piece.finditer(text)]

    def solid(self, text: str) -> list[str]:
        return [piece for piece in self.of(text) if piece.strip()]

    def common_start(self, one: str, other: str) -> str:
        return "".join(_common(self.of(one), self.of(other)))

    def common_end(self, one: str, other: str) -> str:
        return "".join(reversed(_common(self.of(one)[::-1], self.of(other)[::-1])))

    def after(self, start: str, text: str) -> str:
        """`text` without as much of `start` as it begins with. Whitespace does not count."""
        for piece in _common(self.solid(start), self.solid(text)):
            text = text.lstrip().removeprefix(piece)
        return text


def _common(one: list[str], other: list[str]) -> list[str]:
    return [piece for piece, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))]
