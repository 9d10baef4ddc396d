"""A batch's input file, line by line."""

import codecs
import hashlib
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Annotated, Literal

import msgspec

from tokenbus_frontend.dialects.batches.replies import Problem
from tokenbus_frontend.dialects.common.body import parse_fields
from tokenbus_frontend.http.body import parse_json
from tokenbus_frontend.http.json_weight import json_weight
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import ApiError, invalid, unsupported
from tokenbus_frontend.request.memory import Claim, current_claim
from tokenbus_frontend.request.offload import BYTES_TO_PARSE, run_aside_if, run_unbroken, wait_for_turn

MOST_LINES = 50_000
_MOST_WITH_BLANK_ONES = 10 * MOST_LINES
_MOST_PROBLEMS = 100
_LINES_IN_A_TURN = 32
_LONGEST_PROBLEM = 250


class Line(msgspec.Struct):
    custom_id: Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]
    body: Json
    method: Literal["POST", "post"] | None = None
    url: str | None = None


async def lines_in(pieces: AsyncIterator[bytes], limit: int) -> AsyncIterator[tuple[int, bytes]]:
    """Those that are not blank, numbered as an editor would. One over `limit` is cut just past it."""
    number, line, after_return, claim = 0, bytearray(), False, current_claim.get()
    async for piece in pieces:
        for part in (piece.removeprefix(b"\n") if after_return else piece).splitlines(keepends=True):
            held, text = len(line), part.rstrip(b"\r\n")
            line += text[: limit + 1 - held]
            if len(text) == len(part):
                await claim.grow(2 * (len(line) - held))
                continue
            number += 1
            if number > _MOST_WITH_BLANK_ONES:
                raise ApiError(413, f"The file has over {_MOST_WITH_BLANK_ONES} lines", code="too_many_lines")
            if number % _LINES_IN_A_TURN == 0:
                await wait_for_turn()
            if _has_text(line):
                yield number, bytes(line)
            line.clear()
            claim.shrink(2 * held)
        after_return = piece.endswith(b"\r")
    if _has_text(line):
        yield number + 1, bytes(line)
    claim.shrink(2 * len(line))


async def parse_line(text: bytes, endpoint: str, limit: int, claim: Claim) -> Line:
    """What it takes stays claimed."""
    if len(text) > limit:
        raise ApiError(413, f"The line is longer than {limit} bytes (--max-body-bytes)", code="line_too_long")
    is_large = len(text) > BYTES_TO_PARSE
    await claim.grow(2 * len(text) + await run_aside_if(is_large, partial(json_weight, text)))
    line = parse_fields(await run_unbroken(partial(parse_json, text)) if is_large else parse_json(text), Line)
    if line.url is not None and line.url.removeprefix("/v1") != endpoint.removeprefix("/v1"):
        raise invalid("url", f"is {line.url[:50]!r}, but the batch is for {endpoint}", code="mismatched_url")
    for field in ("stream", "background"):
        if line.body.get(field):
            raise unsupported(f"body.{field}", "cannot be used in a batch")
    return line


class Review:
    """Finds what is wrong with a file, before any of it runs."""

    def __init__(self, endpoint: str, limit: int, check_model: Callable[[object], str | None]) -> None:
        self.total = 0
        self.problems: list[Problem] = []
        self.models: set[str | None] = set()
        self._endpoint = endpoint
        self._limit = limit
        self._check_model = check_model
        self._first_with: dict[bytes, int] = {}

    async def read(self, pieces: AsyncIterator[bytes]) -> None:
        claim = current_claim.get()
        async for number, text in lines_in(pieces, self._limit):
            self.total += 1
            if self.total > MOST_LINES:
                self._note("too_many_lines", f"A batch may have {MOST_LINES} lines", None, number)
                return
            before = claim.size
            try:
                self._check(number, await parse_line(text, self._endpoint, self._limit, claim))
            except ApiError as error:
                if error.status in (429, 503):
                    raise
                self._note(error.code or "invalid_line", error.message, error.field, number)
            claim.shrink(claim.size - before)
            if len(self.problems) == _MOST_PROBLEMS:
                return
        if not self.total:
            self._note("empty_file", "The file has only blank lines", None, None)

    def _check(self, number: int, line: Line) -> None:
        digest = hashlib.blake2b(line.custom_id.encode(), digest_size=16).digest()
        if (first := self._first_with.setdefault(digest, number)) != number:
            raise invalid("custom_id", f"is the same as on line {first}", code="duplicate_custom_id")
        model = self._check_model(line.body.get("model"))
        if len(self.models) < 2:
            self.models.add(model)

    def _note(self, code: str, message: str, field: str | None, line: int | None) -> None:
        self.problems.append(Problem(code, message[:_LONGEST_PROBLEM], field and field[:100], line))


def _has_text(line: bytearray) -> bool:
    return bool(line.removeprefix(codecs.BOM_UTF8).strip())
