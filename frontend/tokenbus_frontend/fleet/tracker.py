"""Following tickets to their end, with no I/O: messages and time in, tokens and messages out.

There is one remedy for every fault. A gap in the positions, a ledger that lacks a ticket, a bounce, silence,
a hand-over and an outgrown context all lead to `_resend`: the same job, with the tokens received so far, as
a new attempt on a worker that can take it from there.
"""

import logging
from collections.abc import Callable
from typing import Literal, get_args

from tokenbus_frontend.fleet import blame
from tokenbus_frontend.fleet.flex import takes_flex_now
from tokenbus_frontend.fleet.order import Ticket
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.fleet.placement import Placement
from tokenbus_frontend.fleet.prefill import TRANSFER_SECONDS
from tokenbus_frontend.fleet.roster import Roster
from tokenbus_frontend.request.errors import ApiError, invalid, too_long, unavailable
from tokenbus_protocol import rules
from tokenbus_protocol.messages import Fault, Heartbeat, Ledger, Message, Slice, Standing, Step
from tokenbus_protocol.too_long import TOO_LONG

logger = logging.getLogger(__name__)

# A ticket is given up after this many points with no token between. A lost attempt costs 1.
_MAX_FAILURES = 30
_ENGINE_FAILURE = 10
_STALL_SECONDS = 1.0
# Past a hundred workers, not every tick looks at all of them.
_ROLL_CALL_SECONDS_PER_WORKER = 0.0005

FailoverCause = Literal[
    "worker_gone", "worker_silent", "handed_over", "engine_crashed", "engine_failed", "message_lost"
]
FAILOVER_CAUSES: tuple[str, ...] = get_args(FailoverCause)


class Tracker:
    def __init__(self, roster: Roster, placement: Placement, clock: Callable[[], float]) -> None:
        self.on_failover: Callable[[Ticket, str], None] = lambda ticket, cause: None
        self._roster = roster
        self._placement = placement
        self._clock = clock
        self._ticked = clock()
        self._bus_settles_at = self._roll_call_at = 0.0
        # The attempt in which each ticket's decoder fetches its prompt.
        self._transfers: dict[Ticket, int] = {}

    def receive(self, message: Message) -> None:
        if isinstance(message, Heartbeat):
            room_before = self._room_at(message.worker)
            self._roster.note(message)
            if message.pause in ("keep", "abort"):
                self._interrupt(message)
            # Or each heartbeat would cost a look at the whole fleet. Other news waits for the tick.
            if self._room_at(message.worker) == room_before:
                return
        elif isinstance(message, Standing):
            self._roster.note_standing(message)
        elif isinstance(message, Step | Ledger) and (peer := self._roster.peers.get(message.worker)):
            peer.answered = self._clock()
            if isinstance(message, Step):
                held, had_room = len(peer.tickets), peer.has_room
                self._take_step(peer, message)
                # Most steps make no room, and a line can be long.
                is_as_before = len(peer.tickets) == held and peer.has_room == had_room
                if is_as_before and not (peer.flex_jobs and takes_flex_now(peer)):
                    return
            else:
                self._check_ledger(peer, message)
        self.fill()

    def bounced(self, worker: str, serial: int) -> None:
        """The bus had nobody to give message `serial` to."""
        if (peer := self._roster.peers.get(worker)) is None:
            return
        # Just after a bus restart, a worker may only be slower to reconnect.
        if peer.is_serving and self._clock() >= self._bus_settles_at:
            self._crashed(peer, [ticket for ticket in peer.tickets.values() if ticket.serial < serial])
        self._lose(peer, "worker_gone", "is gone")
        self.fill()

    def reconnected(self) -> None:
        self._bus_settles_at = self._clock() + rules.WORKER_SILENCE_SECONDS

    def tick(self) -> bool:
        """Returns whether it was time to look at every worker."""
        now = self._clock()
        # After a stall of this process, the workers' answers are still waiting to be read.
        was_stalled = now - self._ticked > _STALL_SECONDS
        self._ticked = now
        peers, everyone = self._roster.peers, was_stalled or now >= self._roll_call_at
        if everyone:
            self._roll_call_at = now + len(peers) * _ROLL_CALL_SECONDS_PER_WORKER
        for peer in list(peers.values() if everyone else self._placement.busy):
            if was_stalled:
                peer.answered = now
            if peer.is_silent(now) and peers.get(peer.id) is peer:
                self._lose(peer, "worker_silent", "is silent")
        self.probe()
        self._check_transfers(now)
        self.fill()
        for pool in list(self._roster.pools.values()):
            self._placement.balance(pool)
            self._placement.expire(pool)
        return everyone

    def probe(self) -> None:
        """Send the leases that are due. A killed worker is found as soon as this is next called."""
        now, busy = self._clock(), self._placement.busy
        for peer in list(busy):
            if not (peer.tickets or peer.expected) or self._roster.peers.get(peer.id) is not peer:
                del busy[peer]
            elif peer.needs_lease(now):
                self._placement.lease(peer)

    def fill(self) -> None:
        for pool in self._roster.pools.values():
            if pool.is_waited_for:
                self._placement.fill(pool)

    def _room_at(self, worker: str) -> tuple[bool, bool] | None:
        peer = self._roster.peers.get(worker)
        return None if peer is None else (peer.has_room, peer.has_room_for_flex)

    def _take_step(self, peer: Peer, step: Step) -> None:
        peer.other_jobs, peer.other_frontends = step.other_jobs, step.other_frontends
        peer.other_flex_jobs, peer.other_flex_frontends = step.other_flex_jobs, step.other_flex_frontends
        tickets = peer.tickets
        for news in step.slices:
            ticket = tickets.get(news.request)
            if ticket is None or ticket.attempt != news.attempt:
                continue
            if news.fault is not None:
                self._take_fault(peer, ticket, news.fault)
            elif news.position == len(ticket.tokens):
                self._take_slice(peer, ticket, news)
            elif news.position > len(ticket.tokens):
                self._resend(ticket, "message_lost", "tokens were lost on the bus")

    def _take_slice(self, peer: Peer, ticket: Ticket, news: Slice) -> None:
        if ticket.report is None:
            if ticket.prefill is not None:
                if ticket.is_prefilling:
                    self._take_prefill(ticket, news)
                    return
                if news.prompt is not None and ticket.prefill.cached_tokens is not None:
                    news.prompt.cached_tokens = ticket.prefill.cached_tokens
            length = news.accepted if news.prompt is None else news.prompt.tokens
            if length is None:
                self._resend(ticket, "message_lost", "the prompt's report was lost on the bus")
                return
            ticket.report, ticket.prompt_tokens, ticket.order.is_admitted = news.prompt, length, True
            if ticket.order.placed_at is None:
                ticket.order.placed_at = ticket.since
            if news.prompt is not None:
                peer.prompt_tokens += length
                peer.hit_tokens += news.prompt.cached_tokens
                if ticket.order.first_token_at is None:
                    ticket.order.first_token_at = peer.answered
        ticket.tokens += news.tokens
        if news.scores is not None:
            ticket.scores += news.scores
        if news.finish is not None:
            peer.is_full = peer.is_full_for_flex = False
            self._placement.release(ticket)
            if news.finish == "length" and _has_outgrown(ticket):
                self._resend(ticket, "handed_over", f"it outgrew the context of worker {peer.id}")
            else:
                ticket.finish, ticket.is_open = news.finish, False
        ticket.order.notify(ticket)

    def _take_prefill(self, ticket: Ticket, news: Slice) -> None:
        """The prompt counts as spent from here. But only a decoder can admit it, as it checks the rest."""
        assert ticket.prefill is not None
        if news.prompt is None:
            ticket.prompt_tokens = news.accepted
            ticket.order.placed_at = ticket.order.placed_at or ticket.since
            return
        ticket.prompt_tokens, ticket.prefill.cached_tokens = news.prompt.tokens, news.prompt.cached_tokens
        self._transfers[ticket] = ticket.attempt + 1
        self._placement.hand_over(ticket, news.prompt.handoff)

    def _check_transfers(self, now: float) -> None:
        for ticket, attempt in list(self._transfers.items()):
            if ticket.peer is None or ticket.attempt != attempt or ticket.report or ticket.prefill is None:
                del self._transfers[ticket]
            elif ticket.prefill.source.id not in self._roster.peers:
                self._resend(ticket, "worker_gone", f"its prefill worker {ticket.prefill.source.id} is gone")
            elif now - ticket.since > TRANSFER_SECONDS:
                self._resend(ticket, "engine_failed", "its prompt's KV cache did not arrive")

    def _interrupt(self, heartbeat: Heartbeat) -> None:
        """A pause that does not wait is for every answer that has begun, on a worker or not."""
        peer = self._roster.peers.get(heartbeat.worker)
        for pool in self._roster.pools.values():
            if peer is None or peer not in pool.peers:
                continue
            # One worker alone may only have missed the end of a pause.
            orders = pool.open_orders if pool.is_paused else {each.order for each in peer.tickets.values()}
            for order in [each for each in orders if each.is_admitted]:
                if heartbeat.pause == "keep":
                    order.let_weights_change()
                elif any(ticket.is_open for ticket in order.tickets):
                    self._placement.fail(order, unavailable("The operator paused the model", "aborted"))

    def _take_fault(self, peer: Peer, ticket: Ticket, fault: Fault) -> None:
        if fault.kind == "crashed":
            self._crashed(peer, list(peer.tickets.values()))
            self._lose(peer, "engine_crashed", f"lost its engine ({fault.message})")
            return
        was_prefilling = ticket.is_prefilling
        self._placement.release(ticket)
        if fault.kind == "refused" and was_prefilling:
            # Its context may be shorter than the decoder's.
            self._placement.retry(ticket)
        elif fault.kind == "refused":
            self._placement.fail(ticket.order, _refusal(fault))
        elif fault.kind == "busy" and ticket.order.is_flex:
            peer.is_full_for_flex = True
            self._placement.retry(ticket)
        elif fault.kind == "busy" and ticket.prompt_tokens is not None:
            # No worker is too busy for an accepted job, so it gave way to a more urgent one.
            self._placement.set_aside(ticket)
        elif fault.kind == "busy":
            peer.is_full = True
            self._placement.retry(ticket)
        elif fault.kind == "draining":
            if peer.heartbeat.state != "paused":
                self._roster.retire(peer)
            self._resend(ticket, "handed_over", f"worker {peer.id} handed it over", cost=0)
        else:
            self._resend(
                ticket, "engine_failed", f"the engine failed ({fault.message})", cost=_ENGINE_FAILURE
            )

    def _check_ledger(self, peer: Peer, ledger: Ledger) -> None:
        for ticket in [ticket for ticket in peer.tickets.values() if ticket.serial < ledger.serial]:
            position = ledger.positions.get(ticket.id)
            if position is None or position > len(ticket.tokens):
                self._resend(ticket, "message_lost", "a message was lost on the bus")

    def _crashed(self, peer: Peer, tickets: list[Ticket]) -> None:
        # A request that has failed over is not prefilled again, so only decoders need protecting from it.
        if peer.heartbeat.role == "prefill":
            return
        for order in blame.assign(peer, tickets, self._clock()):
            self._placement.fail(order, blame.verdict())

    def _lose(self, peer: Peer, cause: FailoverCause, how: str) -> None:
        level = logging.WARNING if peer.is_serving or peer.tickets else logging.INFO
        logger.log(level, "Worker %s %s, with %d requests open", peer.id, how, len(peer.tickets))
        self._roster.remove(peer)
        for ticket in list(peer.tickets.values()):
            self._resend(ticket, cause, f"worker {peer.id} {how}")

    def _resend(self, ticket: Ticket, cause: FailoverCause, how: str, cost: int = 1) -> None:
        if not ticket.is_open:
            return
        self._placement.withdraw(ticket)
        ticket.failures = cost if ticket.has_advanced else ticket.failures + cost
        if ticket.failures >= _MAX_FAILURES:
            message = f"Gave up after {ticket.attempt} attempts: {how}"
            self._placement.fail(ticket.order, ApiError(500, message, code="generation_failed"))
            return
        about = {"request_id": ticket.order.request_id}
        logger.warning(
            "Failover of %s at token %d: %s", ticket.order.id, len(ticket.tokens), how, extra=about
        )
        ticket.order.failovers += 1
        self.on_failover(ticket, cause)
        self._placement.retry(ticket)


def _has_outgrown(ticket: Ticket) -> bool:
    """Whether the answer filled the worker's context, which is shorter than the request was promised."""
    pool, answered = ticket.order.pool, len(ticket.tokens)
    if pool is None or ticket.job.task != "generate" or answered >= ticket.job.max_tokens:
        return False
    return (ticket.prompt_tokens or 0) + answered < pool.card.max_model_len


def _refusal(fault: Fault) -> ApiError:
    if fault.message.startswith(TOO_LONG):
        return too_long(fault.message, fault.field or "prompt")
    if fault.field is None:
        return ApiError(400, f"The engine refused the request: {fault.message}", code="engine_refused")
    return invalid(fault.field, f"was refused by the engine: {fault.message}", code="engine_refused")
