"""One line of a batch, as a request on the usual path, and its result as a line of a file."""

import asyncio
from collections.abc import Iterator

import orjson

from tokenbus_frontend.dialects.batches.lines import Line
from tokenbus_frontend.dialects.batches.results import Result
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import GeneratingRoute, Json
from tokenbus_frontend.pipeline.replay import Nowhere
from tokenbus_frontend.pipeline.work import may_pass
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.memory import Claim
from tokenbus_frontend.request.offload import BYTES_TO_PARSE, run_aside_if, wait_for_turn
from tokenbus_frontend.request.pieces import pieces_of

# The reply, its line, and the entry that holds it.
_COPIES = 3


class _Collector(Nowhere):
    def __init__(self, claim: Claim) -> None:
        super().__init__()
        self.body = bytearray()
        self._claim = claim

    async def whole(self, content: Json | str | Iterator[bytes]) -> None:
        for piece in pieces_of(content) if isinstance(content, dict | str) else content:
            if self.body:
                await wait_for_turn()
            self._claim.grow_now(_COPIES * len(piece))
            self.body += piece


async def answer(pipeline: Pipeline, route: GeneratingRoute, line: Line, size: int) -> bytes:
    """The reply's body. It tries again for as long as the cause of a failure may pass."""
    visit = pipeline.visit
    before = visit.claim.size
    while True:
        collector = _Collector(visit.claim)
        try:
            call = await run_aside_if(size > BYTES_TO_PARSE, lambda: route.parse(line.body))
            call.request.is_flex = True
            if isinstance(reply := await pipeline.answer(call, size, collector), dict):
                await collector.whole(reply)
            return bytes(collector.body)
        except ApiError as error:
            # A line has no reader, so it may as well begin again on other weights.
            if not (may_pass(error) or error.code == "weights_changed"):
                raise
            seconds = error.retry_after or 1
        visit.generation = None
        visit.claim.shrink(visit.claim.size - before)
        await asyncio.sleep(seconds)


def request_id(batch: str, number: int) -> str:
    return f"batch_req_{batch.removeprefix('batch_')}_{number}"


def answered(batch: str, number: int, custom_id: str, outcome: bytes | ApiError) -> Result:
    id = request_id(batch, number)
    if isinstance(outcome, bytes):
        response = {"status_code": 200, "request_id": id, "body": orjson.Fragment(outcome)}
    else:
        response = {"status_code": outcome.status, "request_id": id, "body": error_body(outcome)}
    text = _text({"id": id, "custom_id": custom_id, "line": number, "response": response, "error": None})
    return Result(number, not isinstance(outcome, bytes), text)


def left_out(batch: str, number: int, custom_id: str, error: Json) -> Result:
    id = request_id(batch, number)
    text = _text({"id": id, "custom_id": custom_id, "line": number, "response": None, "error": error})
    return Result(number, True, text)


def _text(record: Json) -> bytes:
    return orjson.dumps(record) + b"\n"
