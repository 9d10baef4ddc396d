"""Bus payloads made by hand."""

import struct

import msgspec

from tokenbus_protocol.framing import VERSION


def framed(content):
    return bytes([VERSION, 0]) + msgspec.msgpack.encode(content)


def chunk(index, count, data=b"x"):
    return bytes([VERSION, 1]) + struct.pack("!8sII", b"transfer", index, count) + data


_HELLO = framed({"type": "Hello"})
_NESTED = framed({"type": "Hello", "new": []})[:-1] + b"\x91" * 100_000 + b"\x90"

# The frames of one malformed message each.
MALFORMED = {
    "empty": [b""],
    "plain text": [b"hello"],
    "another version": [bytes([VERSION + 1]) + _HELLO[1:]],
    "unknown kind of frame": [bytes([VERSION, 2]) + _HELLO[2:]],
    "no body": [_HELLO[:2]],
    "cut short": [_HELLO[:-1]],
    "trailing bytes": [_HELLO + b"x"],
    "not a map": [framed([1])],
    "no type": [framed({"worker": "w"})],
    "a number for a type": [framed({"type": 1})],
    "missing field": [framed({"type": "Cancel"})],
    "mistyped field": [framed({"type": "CardRequest", "frontend": 1})],
    "not UTF-8": [framed({"type": "CardRequest", "frontend": "f"})[:-1] + b"\xff"],
    "nested too deep": [_NESTED],
    "later type cut short": [framed({"type": "FromTheFuture", "new": "text"})[:-1]],
    "chunk cut short": [chunk(0, 2)[:9]],
    "chunk past the last": [chunk(2, 2)],
    "chunks that disagree": [chunk(0, 2), chunk(1, 3)],
    "chunks of no message": [chunk(0, 2), chunk(1, 2)],
}
