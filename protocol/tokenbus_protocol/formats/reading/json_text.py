"""Passes over JSON, never beyond a byte that orjson would refuse."""

import re
from collections.abc import Callable
from typing import Any

import orjson

from tokenbus_protocol.formats.marker import compile_pattern
from tokenbus_protocol.formats.reading.cursor import Cursor, Malformed, Reading

# Leaves room for a reply's own nesting under orjson's limit on writing, which is 254.
DEEPEST = 100
_NOT_PLAIN = re.compile(rb'["\\\x00-\x1f]')
# Half a surrogate pair is not text.
ESCAPE = compile_pattern(
    rb'\\(?:["\\/bfnrt]|u(?i:(?:[0-9a-ce-f][0-9a-f]|d[0-7])[0-9a-f]{2})'
    rb"|u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2}))"
)
_SCALAR = compile_pattern(rb"[-+.\w]{1,400}")


def parse(text: bytes | bytearray | str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        raise Malformed from None


def escape(text: bytes) -> bytes:
    """As the inside of a JSON string. The bytes may end within a character."""
    return _NOT_PLAIN.sub(lambda found: orjson.dumps(found[0].decode())[1:-1], text)


def is_json(text: bytes) -> bool:
    """Whether the whole text is one value that `pass_value` accepts."""
    cursor = Cursor()
    cursor.data, cursor.final = bytearray(text), True
    try:
        next(pass_value(cursor, 1), None)
    except Malformed:
        return False
    return not text[cursor.position :].strip(b" \t\r\n")


def read_value(cursor: Cursor) -> Reading[Any]:
    start = cursor.position
    yield from pass_value(cursor, 1)
    return parse(cursor.data[start : cursor.position])


def pass_value(cursor: Cursor, depth: int) -> Reading[None]:
    first = yield from cursor.peek()
    if depth > DEEPEST:
        raise Malformed
    if first == b'"':
        yield from _pass_string(cursor)
    elif first == b"{":
        yield from pass_object(cursor, depth)
    elif first == b"[":
        yield from _pass_array(cursor, depth)
    elif scalar := (yield from cursor.look(_SCALAR, may_grow=True)):
        parse(scalar[0])
        cursor.move_to(scalar.end())
    else:
        raise Malformed


def pass_object(cursor: Cursor, depth: int, after_key: Callable[[], None] | None = None) -> Reading[None]:
    yield from cursor.expect(b"{")
    if (yield from cursor.accept(b"}")):
        return
    while True:
        yield from _pass_string(cursor)
        yield from cursor.expect(b":")
        if after_key is not None:
            after_key()
        yield from pass_value(cursor, depth + 1)
        if not (yield from cursor.accept(b",")):
            break
    yield from cursor.expect(b"}")


def _pass_array(cursor: Cursor, depth: int) -> Reading[None]:
    yield from cursor.expect(b"[")
    if (yield from cursor.accept(b"]")):
        return
    yield from pass_value(cursor, depth + 1)
    while (yield from cursor.accept(b",")):
        yield from pass_value(cursor, depth + 1)
    yield from cursor.expect(b"]")


def _pass_string(cursor: Cursor) -> Reading[None]:
    yield from cursor.expect(b'"')
    while (yield from cursor.skip_to(_NOT_PLAIN)) != b'"':
        if not (yield from cursor.take(ESCAPE)):
            raise Malformed
    cursor.move_to(cursor.position + 1)
