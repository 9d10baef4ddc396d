"""Turns Python's literals into JSON as they arrive, and Gemma's, which differ in keys and quotes."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from tokenbus_protocol.formats.marker import compile_pattern
from tokenbus_protocol.formats.reading.cursor import Cursor, Malformed, Reading
from tokenbus_protocol.formats.reading.json_text import DEEPEST, ESCAPE, escape, parse

PYTHON_WORDS = {b"True": b"true", b"False": b"false", b"None": b"null"}
_BARE_KEY = compile_pattern(rb"""(?![\[\]])[^=:,(){}"'\n]{1,256}""")
_SCALAR = compile_pattern(rb"[-+.\w]{1,400}")
# Those that JSON lacks.
_PYTHON_ESCAPE = compile_pattern(rb"\\(?:['av\n]|0[0-7]{0,2}|x[0-9a-fA-F]{2}|U[0-9a-fA-F]{8})")
_BRACKETS = {b"[": b"]", b"(": b")"}


class Literals:
    def __init__(self, cursor: Cursor, json: bytearray, quotes: tuple[str, str] | None = None) -> None:
        """Appends to `json`. Text between `quotes` is a string as it stands, with no escapes."""
        self._cursor, self._json = cursor, json
        self._quotes = None if quotes in (None, ('"', '"')) else quotes

    def members(
        self, assignment: bytes, closer: bytes, depth: int, after_key: Callable[[], None] | None = None
    ) -> Reading[None]:
        cursor, json, before = self._cursor, self._json, b""
        json += b"{"
        while (yield from cursor.peek()) != closer:
            json += before
            if not (yield from self._string()):
                if not (key := (yield from cursor.take(_BARE_KEY, may_grow=True))):
                    raise Malformed
                json += b'"%s"' % escape(bytes(key[0]).strip())
            yield from cursor.expect(assignment)
            json += b": "
            if after_key is not None:
                after_key()
            yield from self.value(depth + 1)
            before = b", "
            if not (yield from cursor.accept(b",")):
                break
        yield from cursor.expect(closer)
        json += b"}"

    def value(self, depth: int) -> Reading[None]:
        cursor = self._cursor
        first = yield from cursor.peek()
        if depth > DEEPEST:
            raise Malformed
        if (yield from self._string()):
            return
        if (yield from cursor.accept(b"{")):
            yield from self.members(b":", b"}", depth)
        elif first in _BRACKETS:
            cursor.move_to(cursor.position + 1)
            yield from self._items(_BRACKETS[first], depth)
        elif scalar := (yield from cursor.look(_SCALAR, may_grow=True)):
            word = PYTHON_WORDS.get(bytes(scalar[0]), scalar[0])
            parse(word)
            cursor.move_to(scalar.end())
            self._json += word
        else:
            raise Malformed

    def _items(self, closer: bytes, depth: int) -> Reading[None]:
        cursor, json, before = self._cursor, self._json, b""
        json += b"["
        while (yield from cursor.peek()) != closer:
            json += before
            yield from self.value(depth + 1)
            before = b", "
            if not (yield from cursor.accept(b",")):
                break
        yield from cursor.expect(closer)
        json += b"]"

    def _string(self) -> Reading[bool]:
        """False if none starts here."""
        cursor = self._cursor
        if self._quotes and (yield from cursor.take(_literal(self._quotes[0].encode()))):
            yield from self._text(_literal(self._quotes[1].encode()))
        elif (quote := (yield from cursor.peek())) in (b'"', b"'"):
            cursor.move_to(cursor.position + 1)
            is_triple = yield from cursor.take(_literal(quote * 2))
            yield from self._text(_literal(quote * 3 if is_triple else quote, rb"|(?P<escape>\\)"))
        else:
            return False
        return True

    def _text(self, stop: Any) -> Reading[None]:
        cursor, json = self._cursor, self._json
        json += b'"'
        while True:
            found = stop.search(cursor.data, cursor.position, partial=not cursor.final)
            end = found.start() if found else len(cursor.data)
            json += escape(bytes(cursor.data[cursor.position : end]))
            cursor.move_to(end)
            if found is None or found.partial:
                if cursor.final:
                    raise Malformed
                yield
            elif found.groupdict().get("escape"):
                json += yield from self._escaped()
            else:
                cursor.move_to(found.end())
                json += b'"'
                return

    def _escaped(self) -> Reading[bytes]:
        cursor = self._cursor
        if shared := (yield from cursor.take(ESCAPE)):
            return bytes(shared[0])
        if own := (yield from cursor.take(_PYTHON_ESCAPE, may_grow=True)):
            try:
                return escape(bytes(own[0]).decode("unicode_escape").encode())
            except UnicodeError:
                raise Malformed from None
        # Python keeps a backslash that escapes nothing, as in a regular expression.
        cursor.move_to(cursor.position + 1)
        return rb"\\"


def python_as_json(text: bytes) -> bytes | None:
    """None unless the whole text is one literal."""
    cursor, json = Cursor(), bytearray()
    cursor.data, cursor.final = bytearray(text), True
    try:
        next(Literals(cursor, json).value(1), None)
    except Malformed:
        return None
    return None if text[cursor.position :].strip() else bytes(json)


@cache
def _literal(text: bytes, others: bytes = b"") -> Any:
    return compile_pattern(re.escape(text) + others)
