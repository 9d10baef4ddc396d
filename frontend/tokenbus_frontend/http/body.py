"""Request bodies, within limits."""

import codecs
import re
import zlib
from functools import partial
from typing import Any

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.offload import run_aside

MAX_NESTING = 100
_GZIP = (b"gzip", b"x-gzip")
# An escaped first half of a pair with no second half after it, or a second with no first before it.
_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB]%(rest)b(?!\\u[dD][c-fC-F])|[c-fC-F](?<!\\u[dD][89abAB].{6})%(rest)b)"
    % {b"rest": b"[0-9a-fA-F]{2}"}
)


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    """`limit` holds for the body as it is sent, and again once it is decompressed."""
    encodings: list[bytes] = []
    for name, value in scope["headers"]:
        if name == b"content-length" and int(value) > limit:
            raise _too_large(limit)
        if name == b"content-encoding" and value.lower() not in (b"", b"identity"):
            encodings.append(value.lower())
    if encodings and (encoding := b", ".join(encodings)) not in _GZIP:
        problem = f"Content-Encoding {encoding[:50].decode('latin-1')!r} is not supported. Send gzip or none"
        raise ApiError(415, problem, code="unsupported_content_encoding")
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > limit:
            raise _too_large(limit)
        if not message.get("more_body"):
            # A large body pauses reading, and only a read shows a hang-up.
            Connection.of(scope).resume_reading()
            body = b"".join(chunks)
            return await run_aside(partial(_gunzip, body, limit)) if encodings else body
        if Connection.of(scope).is_overdue:
            raise ApiError(408, "The request body did not arrive in time", code="request_timeout")


def parse_json(body: bytes) -> dict[str, Any]:
    """Whatever the content type says, since `curl -d` sends the wrong one."""
    try:
        parsed = _loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise ApiError(400, f"Invalid JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise ApiError(400, "Invalid request format: the body must be a JSON object")
    # Counting brackets is far cheaper than the walk, and rules out deep nesting for most bodies.
    if body.count(b"{") + body.count(b"[") > MAX_NESTING:
        for field, value in parsed.items():
            if _nests_too_deeply(value):
                message = f"Invalid request format: `{field[:100]}` nests deeper than {MAX_NESTING} levels"
                raise ApiError(400, message, field=field[:100])
    return parsed


def _gunzip(body: bytes, limit: int) -> bytes:
    decompressor = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
    try:
        plain = decompressor.decompress(body, limit + 1)
    except zlib.error as error:
        raise ApiError(400, f"Invalid gzip: {error}") from None
    if len(plain) > limit:
        raise _too_large(limit)
    if not decompressor.eof or decompressor.unused_data:
        raise ApiError(400, "Invalid gzip: the body must be one whole gzip stream")
    return plain


def _loads(body: bytes) -> object:
    """Half of an emoji becomes U+FFFD. Agents cut tool output anywhere, and send it again on every turn."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        if not _LONE_SURROGATE.search(body.replace(b"\\\\", b"  ")):
            raise
    # With backslashes spelled otherwise, each that is left begins an escape.
    return orjson.loads(_LONE_SURROGATE.sub(rb"\\ufffd", body.replace(b"\\\\", rb"\u005c")))


def _nests_too_deeply(value: object) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def _too_large(limit: int) -> ApiError:
    return ApiError(413, f"The request body is larger than {limit} bytes", code="request_too_large")
