"""Request bodies, within limits."""

import codecs
import gc
import re
import zlib
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any, TypeVar

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.json_weight import json_weight
from tokenbus_frontend.request.courtesy import give_way
from tokenbus_frontend.request.errors import ApiError, shutting_down
from tokenbus_frontend.request.memory import Claim, unlimited_claim
from tokenbus_frontend.request.offload import BYTES_TO_PARSE, run_aside, run_unbroken, share_the_loop

T = TypeVar("T")

MAX_NESTING = 100
_TOO_DEEP = MAX_NESTING + 1
# The event loop can run only between such steps of a walk.
_PARENTS_AT_ONCE = 128
# What any request takes: its connection's buffers, its task and its bookkeeping.
REQUEST_BYTES = 16 * 1024
# A body, the parser's copy of it, and its text as strings.
_COPIES = 3
# A body need not be weighed closely if it takes at most one part in so many of what a request may.
_SLIGHT_SHARE = 128
_BYTES_TO_JOIN = 2**20
_SHORTEST_CHUNK = 4096
_GZIP = (b"gzip", b"x-gzip")
# An escaped first half of a pair with no second half after it, or a second with no first before it.
_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB]%(rest)b(?!\\u[dD][c-fC-F])|[c-fC-F](?<!\\u[dD][89abAB].{6})%(rest)b)"
    % {b"rest": b"[0-9a-fA-F]{2}"}
)


async def take_body(
    scope: Scope,
    receive: Receive,
    limit: int,
    claim: Claim,
    parse: Callable[[bytes], T],
    *,
    is_json: bool = True,
) -> tuple[T, int]:
    """What `parse` makes of the body, and the body's length. What that takes stays claimed."""
    before = claim.size
    body = await read_body(scope, receive, limit, claim)
    size = len(body)
    if not is_json:
        # An upload is copied once more, for the bus.
        weight = 2 * size
    else:
        weigh = partial(json_weight, body, claim.most // _SLIGHT_SHARE)
        weight = await run_unbroken(weigh) if size > BYTES_TO_PARSE else weigh()
    kept = before + REQUEST_BYTES + weight
    # The parser works on a copy of the body. On the loop, that is gone before anything else runs.
    more = kept + 2 * size * (size > BYTES_TO_PARSE) - claim.size
    if more > 0 and not claim.try_to_grow(more):
        await claim.grow(more)
    if size > BYTES_TO_PARSE:
        parsed = await run_unbroken(partial(parse, body))
    else:
        await share_the_loop(size)
        parsed = parse(body)
    if claim.size > kept:
        claim.shrink(claim.size - kept)
    return parsed, size


async def read_body(scope: Scope, receive: Receive, limit: int, claim: Claim | None = None) -> bytes:
    """`limit` holds for the body as it is sent, and again once it is decompressed.

    It stays unread until there is memory to parse it too, so that bodies cannot fill that between them.
    """
    claim, headers = claim or unlimited_claim(), dict(scope["headers"])
    if (claimed := int(headers.get(b"content-length", 0))) > limit:
        raise _too_large(limit)
    is_gzipped = b"content-encoding" in headers and _is_gzipped(scope)
    if not claim.try_to_grow(more := REQUEST_BYTES + _COPIES * claimed):
        await claim.grow(more)
    chunks, size, connection = [], 0, Connection.of(scope)
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > limit:
            raise _too_large(limit)
        if size > claimed:
            await claim.grow(_COPIES * (size - claimed))
            claimed = size
        if not message.get("more_body"):
            break
        if connection.is_overdue:
            raise _overdue(connection)
        if len(chunks) > 1 and len(chunks[-2]) < _SHORTEST_CHUNK:
            # Bytes that come one at a time would each cost an object.
            chunks[-2:] = [chunks[-2] + chunks[-1]]
    # A large body pauses reading, and only a read shows a hang-up.
    connection.resume_reading()
    # Joining lets other threads run.
    body = await run_aside(partial(b"".join, chunks)) if size > _BYTES_TO_JOIN else b"".join(chunks)
    if not is_gzipped:
        return body
    # A gzip stream ends with the length of its content.
    length = min(int.from_bytes(body[-4:], "little"), limit)
    await claim.grow(_COPIES * length)
    return await run_aside(partial(_gunzip, body, length, limit))


async def stream_body(scope: Scope, receive: Receive, limit: int) -> AsyncIterator[bytes]:
    """For a body that is never held whole. Each megabyte of it earns more time."""
    headers, connection, size = dict(scope["headers"]), Connection.of(scope), 0
    if int(headers.get(b"content-length", 0)) > limit:
        raise _too_large(limit)
    if headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
        raise ApiError(
            415, "A file must be sent with no Content-Encoding", code="unsupported_content_encoding"
        )
    while (message := await receive())["type"] != "http.disconnect":
        chunk = message.get("body", b"")
        connection.has_earned_time |= size >> 20 != (size + len(chunk)) >> 20
        if (size := size + len(chunk)) > limit:
            raise _too_large(limit)
        yield chunk
        if not message.get("more_body"):
            return
        if connection.is_overdue:
            raise _overdue(connection)
    raise ClientDisconnect


def parse_json(body: bytes) -> dict[str, Any]:
    """Whatever the content type says, since `curl -d` sends the wrong one."""
    try:
        parsed = _loads(body.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise ApiError(400, f"Invalid JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise ApiError(400, "Invalid request format: the body must be a JSON object")
    if len(body) > BYTES_TO_PARSE or _has_many_brackets(body):
        for field, value in parsed.items():
            if _nests_too_deeply(value):
                message = f"Invalid request format: `{field[:100]}` nests deeper than {MAX_NESTING} levels"
                raise ApiError(400, message, field=field[:100])
    return parsed


def _is_gzipped(scope: Scope) -> bool:
    """Raises a 415 for any other encoding."""
    given = [value.lower() for name, value in scope["headers"] if name == b"content-encoding"]
    encoding = b", ".join(each for each in given if each not in (b"", b"identity"))
    if encoding and encoding not in _GZIP:
        problem = f"Content-Encoding {encoding[:50].decode('latin-1')!r} is not supported. Send gzip or none"
        raise ApiError(415, problem, code="unsupported_content_encoding")
    return bool(encoding)


def _gunzip(body: bytes, length: int, limit: int) -> bytes:
    decompressor = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
    try:
        plain = decompressor.decompress(body, length + 1)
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


def _has_many_brackets(body: bytes) -> bool:
    """Far cheaper than the walk that it spares most bodies. But it copies them."""
    return len(body) - len(body.replace(b"{", b"", _TOO_DEEP).replace(b"[", b"", _TOO_DEEP)) >= _TOO_DEEP


def _nests_too_deeply(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING - 1):
        parents, level = level, []
        for start in range(0, len(parents), _PARENTS_AT_ONCE):
            give_way()
            # The values of lists and objects, at a tenth of a loop's cost.
            level += gc.get_referents(*parents[start : start + _PARENTS_AT_ONCE])
        if not level:
            return False
    return any(isinstance(each, dict | list) for each in level)


def _too_large(limit: int) -> ApiError:
    return ApiError(413, f"The request body is larger than {limit} bytes", code="request_too_large")


def _overdue(connection: Connection) -> ApiError:
    if connection.is_draining:
        return shutting_down()
    return ApiError(408, "The request body did not arrive in time", code="request_timeout")
