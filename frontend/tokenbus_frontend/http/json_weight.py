"""What a JSON text will take once it is parsed, told without parsing it. `[[],[],[]]` grows twentyfold."""

import re

from tokenbus_frontend.request.courtesy import give_way
from tokenbus_frontend.request.errors import ApiError

# The parser cannot be interrupted, not even in a thread, so these also bound how long it holds up streams.
MAX_VALUES = 1_200_000
MAX_STRUCTURES = 250_000
_BYTES_PER_VALUE = 64
_BYTES_PER_STRUCTURE = 128
_PIECE_BYTES = 64 * 1024
_BEYOND_16_BITS = re.compile(rb"\\u[dD][89abAB]")
_WITHIN_16_BITS = bytes(range(0xF0))


def json_weight(body: bytes, slight: int = 0) -> int:
    """In bytes, erring high, and more so up to `slight`. Raises a 413 if it has too many parts."""
    if len(body) <= _PIECE_BYTES or 4 * len(body) < slight:
        # Several times as quick: as if no mark were in a string, and every character were wide.
        marks = len(body) - len(_without_marks(body))
        rough = 4 * len(body) + _BYTES_PER_STRUCTURE * marks
        if len(body) <= _PIECE_BYTES or (rough <= slight and marks <= MAX_STRUCTURES):
            return rough
    values = structures = weight = at = 0
    # Of the string that the last piece ended in. Its widest character sets the width of all.
    is_in_string, length, width = False, 0, 1
    while at < len(body):
        give_way()
        piece = body[at : at + _PIECE_BYTES]
        at += _PIECE_BYTES
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
            # An escape stays with its backslash.
            if (cut := piece.rfind(b"\\", -3)) >= 0 and at < len(body):
                at, piece = at - len(piece) + cut, piece[:cut]
        parts = piece.split(b'"')
        outside = b"".join(parts[is_in_string::2])
        values += outside.count(b",")
        structures += outside.count(b"[") + outside.count(b"{") + outside.count(b":")
        if values > MAX_VALUES or structures > MAX_STRUCTURES:
            raise _too_many_parts()
        if is_in_string:
            length, width = length + len(parts[0]), max(width, _width(parts[0]))
        if len(parts) > 1:
            whole = b"".join(parts[1 + is_in_string : -1 : 2])
            weight += length * width + len(whole) * _width(whole)
            is_in_string ^= len(parts) % 2 == 0
            length, width = (len(parts[-1]), _width(parts[-1])) if is_in_string else (0, 1)
    return weight + length * width + values * _BYTES_PER_VALUE + structures * _BYTES_PER_STRUCTURE


def _without_marks(text: bytes) -> bytes:
    """`replace` leaps from one to the next, where `count` and `translate` look at each byte."""
    return text.replace(b"[", b"").replace(b"{", b"").replace(b":", b"").replace(b",", b"")


def _width(text: bytes) -> int:
    if text.isascii() and b"\\u" not in text:
        return 1
    return 4 if text.translate(None, _WITHIN_16_BITS) or _BEYOND_16_BITS.search(text) else 2


def _too_many_parts() -> ApiError:
    limits = f"{MAX_VALUES} values, or over {MAX_STRUCTURES} arrays, objects and members"
    return ApiError(413, f"The request body has over {limits}", code="request_too_large")
