"""A place in bytes that are still arriving."""

import re
from collections.abc import Generator
from typing import Any, TypeVar

Result = TypeVar("Result")
Reading = Generator[None, None, Result]

_SOLID = re.compile(rb"[^ \t\r\n]")
# An incomplete match is read again with each token, so its length is bounded.
LONGEST_MARKER = 1024


class Malformed(Exception):
    """What comes next does not belong in a call."""


class Cursor:
    __slots__ = ("copy", "data", "final", "is_cut", "position")

    def __init__(self) -> None:
        self.data = bytearray()
        self.position = 0
        # Whether `data` is all there will be.
        self.final = False
        # Whether it is final because of the token limit.
        self.is_cut = False
        # If set, it receives every byte that is passed.
        self.copy: bytearray | None = None

    def move_to(self, position: int) -> None:
        if self.copy is not None:
            self.copy += self.data[self.position : position]
        self.position = position

    def skip_to(self, wanted: re.Pattern[bytes]) -> Reading[bytes]:
        """Stop before the next byte of this class and return it, or b"" at the end."""
        while (found := wanted.search(self.data, self.position)) is None:
            self.move_to(len(self.data))
            if self.final:
                return b""
            yield
        self.move_to(found.start())
        return bytes(found[0])

    def peek(self) -> Reading[bytes]:
        """The next byte that is not whitespace."""
        return self.skip_to(_SOLID)

    def accept(self, byte: bytes) -> Reading[bool]:
        if found := (yield from self.peek()) == byte:
            self.move_to(self.position + 1)
        return found

    def expect(self, byte: bytes) -> Reading[None]:
        if not (yield from self.accept(byte)):
            raise Malformed

    def look(self, pattern: Any, *, may_grow: bool = False, at: int | None = None) -> Reading[Any]:
        """The match that starts here or `at` a later place, or None."""
        start = self.position if at is None else at
        while match := pattern.match(self.data, start, partial=not self.final):
            if self.final or not (match.partial or (may_grow and match.end() == len(self.data))):
                return match
            if len(self.data) - start > LONGEST_MARKER:
                break
            yield
        return None

    def take(self, pattern: Any, *, may_grow: bool = False) -> Reading[Any]:
        if match := (yield from self.look(pattern, may_grow=may_grow)):
            self.move_to(match.end())
        return match

    def pass_over(self, pattern: Any) -> Reading[None]:
        """A marker that need not be there."""
        yield from self.peek()
        yield from self.take(pattern)
