"""A generation's tokens as they are stored, and their way back into a generation on any frontend."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator

import msgspec

from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.pipeline.dialect import Call, Encoder, Json, Progress
from tokenbus_frontend.pipeline.reply import Reply, Sink
from tokenbus_frontend.request.errors import ApiError, internal_error, unavailable
from tokenbus_protocol.directive import Weights
from tokenbus_protocol.job import PromptReport, Scores

logger = logging.getLogger(__name__)


class Gain(msgspec.Struct, omit_defaults=True):
    """What one choice has gained."""

    tokens: list[int]
    scores: list[Scores] = []
    finish: str | None = None
    # Each only when it is new.
    report: PromptReport | None = None
    weights: Weights | None = None
    adapter: str = ""


class Nowhere:
    """A sink for a reply that nobody reads."""

    def __init__(self) -> None:
        self.error: ApiError | None = None

    async def whole(self, content: Json | str | Iterator[bytes]) -> None: ...

    async def start_stream(self, media_type: str) -> None: ...

    def write_now(self, data: bytes) -> bool:
        return True

    async def drain(self) -> None: ...

    async def end_stream(self, data: bytes, error: ApiError | None = None) -> None:
        self.error = error


async def play(
    generation: Generation,
    gains: AsyncIterator[Gain],
    encoder: Callable[[Progress], Encoder],
    sink: Sink,
    keep_alive_seconds: float,
) -> None:
    """Stream what `gains` yields. What it raises ends the stream, after all that came before."""

    def fail(order: Order, error: ApiError) -> None:
        order.error = error.with_traceback(None)
        order.notify(generation.tickets[0])

    async def feed() -> None:
        try:
            async for gain in gains:
                if generation.order.error is not None:
                    return
                advance(generation, gain)
            if generation.tickets[0].finish is None:
                raise unavailable("The stored tokens end too early", "store_unavailable")
        except ApiError as error:
            fail(generation.order, error)
        except Exception:
            logger.exception("Request %s failed", generation.request.id)
            fail(generation.order, internal_error())

    generation.request.stream = True
    reply = Reply(Call(generation.request, encoder), generation, sink, None, keep_alive_seconds, fail)
    feeding = asyncio.create_task(feed())
    try:
        await reply.send()
    finally:
        feeding.cancel()
        generation.order.forget()


def advance(generation: Generation, gain: Gain) -> None:
    ticket, order = generation.tickets[0], generation.order
    if gain.report is not None:
        ticket.report, ticket.prompt_tokens, order.is_admitted = gain.report, gain.report.tokens, True
    order.weights, order.adapter = gain.weights or order.weights, gain.adapter or order.adapter
    ticket.tokens += gain.tokens
    ticket.scores += gain.scores
    ticket.finish = gain.finish
    order.notify(ticket)


class Recorder:
    """Collects what a running generation of one choice gains."""

    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._ticket = ticket = generation.tickets[0]
        self._taken = self._seen = len(ticket.tokens)
        self._scores: list[Scores] = []
        self._has_report = ticket.report is not None
        self._weights = generation.order.weights if self._has_report else None
        self._notify, generation.order.notify = generation.order.notify, self._note

    def take(self) -> Gain | None:
        """Never the token that ends the answer, so that no reader ends before the record does."""
        generation = self._generation
        if not generation.open_choices or (end := generation.usage().completion_tokens) <= self._taken:
            return None
        return self._up_to(end)

    def take_rest(self) -> Gain:
        gain = self._up_to(len(self._ticket.tokens))
        gain.finish = self._ticket.finish or "stop"
        return gain

    def _up_to(self, end: int) -> Gain:
        ticket, order, count = self._ticket, self._generation.order, end - self._taken
        gain = Gain(ticket.tokens[self._taken : end], self._scores[:count])
        del self._scores[:count]
        self._taken = end
        if not self._has_report:
            self._has_report, gain.report, gain.adapter = True, ticket.report, order.adapter
        if order.weights != self._weights:
            self._weights = gain.weights = order.weights
        return gain

    def _note(self, ticket: Ticket) -> None:
        # Before the reader, which takes the scores away.
        if new := len(ticket.tokens) - self._seen:
            self._scores += ticket.scores[-new:]
            self._seen += new
        self._notify(ticket)
