"""A pattern of `patternProperties`. It is a client's, so one that would be costly fits no key."""

import math
import re
from contextlib import suppress
from typing import Any

import regex  # type: ignore[import-untyped]  # Unlike `re`, it can give up a search.

_LONGEST = 256
_LONGEST_UNROLLED = 2048
_SECONDS = 0.001
# Flags, recursion and the like, which JSON Schema's patterns do not have.
_EXTENSION = re.compile(r"\(\?[^:=!]")
_COUNT = re.compile(r"\{(\d+)")
_GROUP_COUNT = re.compile(r"\)(?:\+|\{(\d+))")


class KeyPattern:
    def __init__(self, source: str) -> None:
        self._compiled: Any = None
        if _is_cheap(source):
            with suppress(regex.error, ValueError, OverflowError, RecursionError):
                self._compiled = regex.compile(source, cache_pattern=False)

    def fits(self, key: str) -> bool:
        try:
            return bool(self._compiled and self._compiled.search(key, timeout=_SECONDS))
        except TimeoutError:
            self._compiled = None
            return False


def _is_cheap(source: str) -> bool:
    """Compiling writes out what is repeated, so repeats within repeats multiply."""
    if len(source) > _LONGEST or _EXTENSION.search(source):
        return False
    length = len(source) + sum(map(int, _COUNT.findall(source)))
    copies = math.prod(int(count or 1) + 1 for count in _GROUP_COUNT.findall(source))
    return length * copies <= _LONGEST_UNROLLED
