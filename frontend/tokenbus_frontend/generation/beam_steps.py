"""Runs a beam search as the request's own order, whose tickets are replaced at each step.

A step's ticket resumes the request's job from a beam's tokens, for one more. So it is placed, limited,
cancelled and failed over as any other, and stays with its siblings on the worker that has their prefix.
The tickets that the generation reads never reach a worker. They are filled when their search ends.
"""

import logging
from collections import deque
from copy import copy

from msgspec.structs import replace

from tokenbus_frontend.fleet.order import Ticket
from tokenbus_frontend.fleet.placement import Placement
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.generation.beams import Beams
from tokenbus_frontend.generation.shelf import POINTER_BYTES
from tokenbus_frontend.request.errors import ApiError, internal_error
from tokenbus_frontend.request.events import unpacked_bytes
from tokenbus_frontend.tasks.beam_search import CANDIDATES_PER_WIDTH, BeamSearch
from tokenbus_protocol.job import Job

logger = logging.getLogger(__name__)

# An id, and its places in an open beam, an ended one and a ticket.
_TOKEN_BYTES = 32 + 3 * POINTER_BYTES


def search_beams_if_asked(generation: Generation, placement: Placement) -> None:
    """Call it once the order has its reader, and before it is opened."""
    task = generation.request.task
    if isinstance(task, BeamSearch) and generation.job(0).max_tokens:
        _BeamSteps(generation, placement, task.length_penalty).begin()


class _BeamSteps:
    def __init__(self, generation: Generation, placement: Placement, length_penalty: float) -> None:
        self._generation = generation
        self._placement = placement
        self._length_penalty = length_penalty
        self._order = generation.order
        self._width = generation.request.n
        self._tell_reader = generation.order.notify
        # By the first choice of each prompt that is still searched: its beams, and this step's tickets.
        self._beams: dict[int, Beams] = {}
        self._running: dict[int, list[Ticket]] = {}

    def begin(self) -> None:
        for choice in self._generation.tickets:
            choice.is_open = False
        self._order.notify = self._on_news
        firsts = self._generation.tickets[:: self._width]
        self._set_tickets({first.choice: [self._ticket(first, [])] for first in firsts})

    def _on_news(self, ticket: Ticket) -> None:
        """It runs in the bus's callback, so a failure must end this request and no other."""
        order = self._order
        if order.error is not None:
            self._tell_reader(self._generation.tickets[0])
            return
        try:
            self._take(ticket)
        except ApiError as error:
            self._placement.fail(order, error.with_traceback(None))
        except Exception:
            logger.exception("Request %s failed", order.id, extra={"request_id": order.request_id})
            self._placement.fail(order, internal_error())

    def _take(self, ticket: Ticket) -> None:
        first = ticket.choice
        choices = self._generation.tickets[first : first + self._width]
        if first not in self._beams:
            for choice in choices:
                choice.prompt_tokens = ticket.prompt_tokens
            self._tell_reader(choices[0])
        if any(each.finish is None for each in self._running[first]):
            return
        if first not in self._beams:
            self._generation.claim.grow_now(self._width * unpacked_bytes(ticket.job.logprobs or 0))
            self._beams[first] = self._first_beams(ticket)
            for choice in choices:
                choice.report = copy(ticket.report)
        self._pay_for_step()
        beams = self._beams[first]
        beams.step([each.scores[0] for each in self._running.pop(first)])
        if not beams.open:
            self._answer(choices, self._beams.pop(first))
        if self._beams and not self._running:
            self._next_step()

    def _first_beams(self, accepted: Ticket) -> Beams:
        """Only a worker knows how much of the context a prompt's images take."""
        job, card = self._generation.job(accepted.choice), self._generation.model.card
        assert accepted.prompt_tokens is not None
        return Beams(
            width=self._width,
            length_penalty=self._length_penalty,
            prompt_tokens=accepted.prompt_tokens,
            max_tokens=min(job.max_tokens, card.max_model_len - accepted.prompt_tokens),
            eos_ids=set(card.eos_token_ids),
            ending_ids={*job.stop_token_ids, *(() if job.ignore_eos else card.eos_token_ids)},
            alternatives=job.logprobs,
        )

    def _pay_for_step(self) -> None:
        generation, shown = self._generation, self._generation.request.logprobs
        generation.searched_tokens += self._width
        scored = 0 if shown is None else unpacked_bytes(shown) + 2 * POINTER_BYTES
        generation.claim.grow_now(self._width * (_TOKEN_BYTES + scored))

    def _answer(self, choices: list[Ticket], beams: Beams) -> None:
        for choice, beam in zip(choices, beams.ended, strict=True):
            # Its output sees for itself whether the last token is a stop.
            choice.tokens, choice.scores, choice.finish = beam.tokens, beam.scores, "length"
            self._tell_reader(choice)

    def _next_step(self) -> None:
        if (pool := self._order.pool) is None:
            return
        choices = self._generation.tickets
        self._set_tickets(
            {
                first: [self._ticket(choices[first], beam.tokens) for beam in beams.open]
                for first, beams in self._beams.items()
            }
        )
        pool.line_of(self._order).put_back(self._order)
        self._placement.fill(pool)

    def _set_tickets(self, running: dict[int, list[Ticket]]) -> None:
        self._running = running
        self._order.tickets = [ticket for tickets in running.values() for ticket in tickets]
        self._order.unplaced = deque(self._order.tickets)

    def _ticket(self, first: Ticket, tokens: list[int]) -> Ticket:
        ticket = Ticket(self._order, first.choice, _step_job(first.job, len(tokens), self._width))
        ticket.tokens, ticket.prompt_tokens, ticket.report = tokens[:], first.prompt_tokens, first.report
        return ticket


def _step_job(job: Job, position: int, width: int) -> Job:
    """Without the sampling that the model's defaults or a request template gave, and with no way to stop."""
    return replace(
        job,
        max_tokens=position + 1,
        logprobs=max(CANDIDATES_PER_WIDTH * width, job.logprobs or 0),
        ignore_eos=True,
        stop_token_ids=[],
        min_tokens=0,
        top_p=1.0,
        top_k=0,
        min_p=0.0,
        presence_penalty=0.0,
        frequency_penalty=0.0,
        repetition_penalty=1.0,
        seed=None,
        logit_bias={},
        allowed_token_ids=[],
        bad_words=[],
        grammar=None,
    )
