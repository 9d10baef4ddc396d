"""How a request ended, worked out once so that metrics, the usage log and traces agree."""

import time
from typing import Literal

import msgspec

from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.request.events import Usage

Outcome = Literal["completed", "aborted", "refused", "failed"]

# nginx's status for a client that left before the reply began.
_CLIENT_LEFT = 499
_NOTHING = Usage()


class Ending(msgspec.Struct, gc=False):
    status: int
    outcome: Outcome
    # The error's code, of which there are only so many. None without an error.
    cause: str | None
    usage: Usage
    seconds: float
    first_token_seconds: float | None
    queue_seconds: float = 0.0
    # The one that got its last job. None unless a worker accepted it.
    worker: str | None = None
    failovers: int = 0


def ending_of(visit: Visit) -> Ending:
    now = time.monotonic()
    queue_seconds, worker, failovers = visit.queue_seconds, None, 0
    error, usage, first_token_seconds, was_admitted = visit.error, _NOTHING, None, False
    if (generation := visit.generation) is not None:
        order = generation.order
        usage, was_admitted = generation.spent(), order.is_admitted
        queue_seconds += order.seconds_in_line(now)
        failovers = order.failovers
        if was_admitted and order.home is not None:
            worker = order.home[0].id
        if visit.has_hung_up:
            # A drain cuts off a client that has stopped reading before it can be told.
            error = error or order.error
        if order.first_token_at is not None:
            first_token_seconds = order.first_token_at - visit.arrived
    outcome: Outcome
    if error is None:
        status, cause = visit.status or _CLIENT_LEFT, None
        outcome = "aborted" if visit.has_hung_up or not visit.status else "completed"
    else:
        status = visit.status or error.status
        cause = error.code or ("invalid_request" if error.status == 400 else f"http_{error.status}")
        outcome = "failed" if was_admitted or error.status == 500 else "refused"
    seconds = now - visit.arrived
    return Ending(
        status, outcome, cause, usage, seconds, first_token_seconds, queue_seconds, worker, failovers
    )
