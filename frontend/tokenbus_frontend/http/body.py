"""Request bodies, within limits."""

import codecs
from typing import Any

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.request.errors import ApiError

MAX_NESTING = 100


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    for name, value in scope["headers"]:
        if name == b"content-length" and int(value) > limit:
            raise _too_large(limit)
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
            return b"".join(chunks)
        if Connection.of(scope).is_overdue:
            raise ApiError(408, "The request body did not arrive in time", code="request_timeout")


def parse_json(body: bytes) -> dict[str, Any]:
    """Whatever the content type says, since `curl -d` sends the wrong one."""
    try:
        parsed = orjson.loads(body.removeprefix(codecs.BOM_UTF8))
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
