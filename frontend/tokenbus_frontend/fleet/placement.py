"""Getting tickets onto workers: the waiting line, its limits, and the messages that start and stop jobs."""

import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec

from tokenbus_frontend.fleet import blame, flex, shares
from tokenbus_frontend.fleet.cache.router import CacheAware
from tokenbus_frontend.fleet.line import Line
from tokenbus_frontend.fleet.order import Order, Prefill, Ticket
from tokenbus_frontend.fleet.patience import no_worker as no_worker  # Released here.
from tokenbus_frontend.fleet.patience import reason_to_give_up
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.fleet.pool import Pool
from tokenbus_frontend.fleet.prefill import is_worth_a_prefill, prefill_job
from tokenbus_frontend.fleet.routing import Router, sibling_peer
from tokenbus_frontend.request.errors import ApiError, unavailable
from tokenbus_protocol.job import Job
from tokenbus_protocol.messages import Cancel, Lease, Submit
from tokenbus_protocol.rules import Send
from tokenbus_protocol.subjects import Subjects

logger = logging.getLogger(__name__)

# How much one call sends, in tokens or their worth in time, before other work has the event loop.
_MOST_SENT_AT_ONCE = 2**19
_TOKENS_FOR_ANY_JOB = 2**11


class Placement:
    def __init__(
        self,
        frontend: str,
        subjects: Subjects,
        send: Send,
        clock: Callable[[], float],
        router: Router,
        *,
        wait_seconds: float,
        max_queue: int | None,
        min_prefill_tokens: int = 0,
    ) -> None:
        # Once set, every new order fails with it.
        self.closed_by: ApiError | None = None
        # Set while there are too many workers to follow their caches.
        self.goes_by_conversation = False
        # The workers that have been given jobs. The tracker drops those that have none left.
        self.busy: dict[Peer, None] = {}
        self._frontend = frontend
        self._subjects = subjects
        self._send = send
        self._clock = clock
        self._router = router
        self._wait_seconds = wait_seconds
        self._max_queue = max_queue
        self._min_prefill_tokens = min_prefill_tokens
        self._prefill_router = CacheAware()
        self._serials = itertools.count(1)
        # By lineage, and whether they are flex.
        self._held: defaultdict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
        # By owner, the open orders with a priority.
        self._ranked = Counter[str]()

    def open(self, order: Order, pool: Pool, arrived: float) -> None:
        """Place the order or put it in line. A full line fails it, or one of a busier owner's, at once."""
        order.pool, order.deadline = pool, arrived + self._wait_seconds
        order.held = self._held[pool.card.lineage, order.is_flex]
        order.opened_at = self._clock()
        pool.open_orders.add(order)
        if order.priority:
            self._ranked[order.owner] += 1
        if self.closed_by is not None:
            self.fail(order, self.closed_by)
            return
        # With nobody to take turns with, one job need not join the line.
        is_alone = len(order.tickets) == 1 and not (pool.is_waited_for or order.is_flex)
        if is_alone and not self.goes_by_conversation and self._place(order.unplaced[0], pool, _free(pool)):
            order.unplaced.clear()
            return
        (line := pool.line_of(order)).add(order)
        self.fill(pool)
        if order.unplaced:
            self._share_out(pool, line)
        if order.unplaced and (surplus := pool.surplus(order, self._max_queue)) is not None:
            self.fail(surplus, unavailable("The server is overloaded: its queue is full", "overloaded"))

    def close(self, order: Order) -> None:
        """Free whatever the order still holds, for good."""
        if (pool := order.pool) is None:
            return
        order.pool = None
        pool.open_orders.remove(order)
        if order.priority:
            self._ranked -= Counter([order.owner])
        for ticket in order.tickets:
            ticket.is_open = False
            if ticket.peer is not None:
                self.withdraw(ticket)
        if pool.is_waited_for:
            pool.line_of(order).discard(order)
            for ticket in order.tickets:
                pool.retries.pop(ticket, None)
            self.fill(pool)

    def close_ticket(self, ticket: Ticket) -> None:
        """The reader has all that it wants of this choice."""
        if ticket.is_open and (pool := ticket.order.pool):
            ticket.is_open = False
            pool.retries.pop(ticket, None)
            if ticket.peer is None and ticket in ticket.order.unplaced:
                ticket.order.unplaced.remove(ticket)
                if not ticket.order.unplaced:
                    pool.line_of(ticket.order).discard(ticket.order)
            self.withdraw(ticket)
            self.fill(pool)

    def fail(self, order: Order, error: ApiError) -> None:
        if order.pool is not None:
            level = logging.WARNING if error.status >= 500 else logging.INFO
            about = {"request_id": order.request_id}
            logger.log(level, "Request %s ends with %d: %s", order.id, error.status, error.code, extra=about)
            order.error = error
            self.close(order)
            order.notify(order.tickets[0])

    def retry(self, ticket: Ticket) -> None:
        """Put a ticket first in line. The caller fills the pool."""
        if ticket.order.is_flex:
            self.set_aside(ticket)
        elif ticket.is_open and (pool := ticket.order.pool):
            pool.retries[ticket] = None
            ticket.order.untie_if_unstarted()

    def set_aside(self, ticket: Ticket) -> None:
        """Unlike a retry, it then waits for its owner's turn and a free slot."""
        self.withdraw(ticket)
        if ticket.is_open and (pool := ticket.order.pool):
            ticket.order.unplaced.appendleft(ticket)
            pool.line_of(ticket.order).put_back(ticket.order)
            ticket.order.untie_if_unstarted()

    def hand_over(self, ticket: Ticket, handoff: bytes) -> None:
        """From its prefill worker to the decoder that kept it a slot, or else to another."""
        assert ticket.prefill is not None and ticket.order.pool is not None
        decoder, pool = ticket.prefill.decoder, ticket.order.pool
        self.release(ticket)
        if peers := [peer for peer in pool.fit_for(ticket, pool.peers) if peer.heartbeat.takes_handoffs]:
            peer = decoder if decoder in peers else self._router.pick(ticket, peers)
            self._submit(ticket, peer, msgspec.structs.replace(ticket.job, handoff=handoff))
        else:
            self.retry(ticket)

    def withdraw(self, ticket: Ticket) -> None:
        """Take a ticket off a worker that may still be running it."""
        if (peer := ticket.peer) is not None:
            self.release(ticket)
            self._send(peer.subject, Cancel(self._frontend, ticket.id, ticket.attempt))

    @staticmethod
    def release(ticket: Ticket) -> None:
        if (peer := ticket.peer) is not None:
            del peer.tickets[ticket.id]
            ticket.peer, order = None, ticket.order
            peer.flex_jobs -= order.is_flex
            order.running -= 1
            order.held[order.owner] -= 1
            if ticket.prefill is not None and ticket.prefill.decoder is not None:
                ticket.prefill.decoder.expected -= 1
                ticket.prefill.decoder.flex_jobs -= order.is_flex
                ticket.prefill.decoder = None

    def fill(self, pool: Pool) -> None:
        """Start as many waiting tickets as there is room for. Of very many, the rest go at the next tick."""
        for ticket in list(pool.retries):
            is_accepted = ticket.prompt_tokens is not None
            if self._place(ticket, pool, pool.peers if is_accepted else _free(pool)):
                del pool.retries[ticket]
        sent = 0
        for line in (pool.line, pool.flex_line):
            while line and sent < _MOST_SENT_AT_ONCE and (started := self._start_next(pool, line)):
                sent += _weight(started.job) if line else 0

    def balance(self, pool: Pool) -> None:
        """Take back the slots that orders hold beyond their keys' limits and shares."""
        for order in pool.open_orders:
            if order.running > 1 and (surplus := order.running - order.most_running) > 0:
                for ticket in shares.by_loss(order, pool.peers)[:surplus]:
                    self.set_aside(ticket)
        self._share_out(pool, pool.line)
        self._share_out(pool, pool.flex_line)

    def expire(self, pool: Pool) -> None:
        now, is_paused = self._clock(), pool.is_directed and pool.is_paused
        for ticket in [*(order.unplaced[0] for order in (*pool.line, *pool.flex_line)), *pool.retries]:
            if ticket.order.pool is pool and (
                error := reason_to_give_up(ticket, pool, now, self._wait_seconds, is_paused)
            ):
                self.fail(ticket.order, error)

    def lease(self, peer: Peer) -> None:
        peer.note_lease(self._clock())
        serial = next(self._serials)
        lease = Lease(self._frontend, serial, {id: ticket.attempt for id, ticket in peer.tickets.items()})
        lease.expected = peer.expected
        self._send(peer.subject, lease, self._subjects.bounce(self._frontend, peer.id, serial))

    def _start_next(self, pool: Pool, line: Line) -> Ticket | None:
        """Place a ticket of the first order that a free worker can take. Those passed keep their place."""
        has_room = _has_room if line is pool.line else flex.takes_flex_now
        # The ring goes by load, which leaves flex jobs out. An adapter in memory matters more than a cache.
        uses_ring = self.goes_by_conversation and line is pool.line and pool.peers
        if uses_ring and not (first := next(line.in_turn())).adapter:
            home = pool.ring.choose(first, pool.peers, has_room, self._clock())
            if home and (ticket := self._start(first, pool, shares.open_to(first, [home]))):
                return ticket
        all_free = list(filter(has_room, pool.peers))
        for order in line.in_turn() if all_free else ():
            if not order.passed_by.issuperset(free := shares.open_to(order, all_free)):
                if ticket := self._start(order, pool, free):
                    return ticket
                if not order.is_suspect:
                    order.passed_by |= frozenset(free)
        return None

    def _start(self, order: Order, pool: Pool, peers: list[Peer]) -> Ticket | None:
        if not self._place(order.unplaced[0], pool, peers):
            return None
        ticket, order.passed_by = order.unplaced.popleft(), frozenset()
        pool.line_of(order).end_turn(order)
        return ticket

    def _share_out(self, pool: Pool, line: Line) -> None:
        """Give waiting orders the slots of those that hold far more, or are less urgent."""
        sent = 0
        while sent < _MOST_SENT_AT_ONCE and (
            trade := shares.next_trade(line, pool.open_orders, self._ranked)
        ):
            order, given = trade
            peer = given.peer
            assert peer is not None and order.pool is not None
            self.set_aside(given)
            sent += _weight(order.unplaced[0].job)
            if peer.has_room_for(order) or shares.outranks(order, given.order):
                self._start(order, order.pool, [peer])

    def _place(self, ticket: Ticket, pool: Pool, peers: list[Peer]) -> bool:
        """Give the ticket to one of these of the pool's workers. Another pool may have prepared it."""
        order = ticket.order
        assert order.pool is not None
        if order.pool is not pool:
            peers = [peer for peer in peers if peer in order.pool.peers]
        if order.adapter:
            order.pool.give_adapter(ticket)
        peers = order.pool.fit_for(ticket, peers)
        if order.crashed and peers and not ticket.attempt:
            blame.review(order)
        if order.is_suspect:
            peers = blame.open_for_trial(order, peers)
        if not peers:
            return False
        if order.is_flex:
            peers = flex.emptiest(peers)
        peer = sibling_peer(ticket, peers) or self._router.pick(ticket, peers)
        order.home = (peer, ticket.job)
        if order.is_suspect:
            peer.trial = ticket
        if order.weights is None:
            order.weights = peer.heartbeat.weights
        if not (order.pool.prefillers and self._prefill(ticket, order.pool, peer)):
            self._submit(ticket, peer, ticket.job)
        return True

    def _prefill(self, ticket: Ticket, pool: Pool, decoder: Peer) -> bool:
        free = pool.fit_for(ticket, [peer for peer in pool.prefillers if peer.has_room_for(ticket.order)])
        if not (free and is_worth_a_prefill(ticket, decoder, self._min_prefill_tokens)):
            return False
        ticket.prefill = Prefill(self._prefill_router.pick(ticket, free), decoder)
        decoder.expected += 1
        self.busy[decoder] = None
        decoder.flex_jobs += ticket.order.is_flex
        self._submit(ticket, ticket.prefill.source, prefill_job(ticket.job))
        return True

    def _submit(self, ticket: Ticket, peer: Peer, job: Job) -> None:
        now, serial, order = self._clock(), next(self._serials), ticket.order
        if not peer.tickets:
            peer.answered = peer.leased = now
            self.busy[peer] = None
        ticket.id = ticket.id or serial
        ticket.attempt += 1
        ticket.peer, ticket.serial, ticket.since, ticket.resumed = peer, serial, now, len(ticket.tokens)
        peer.tickets[ticket.id] = ticket
        peer.flex_jobs += order.is_flex
        order.running += 1
        order.held[order.owner] += 1
        if job.adapter:
            peer.warming.add(job.adapter)
        if ticket.report is not None:
            job = msgspec.structs.replace(job, prompt_logprobs=None)
        resumed, was_accepted, trace = ticket.tokens[:], ticket.prompt_tokens is not None, order.trace
        submit = Submit(
            self._frontend, serial, ticket.id, ticket.attempt, job, resumed, was_accepted, trace, peer.card
        )
        submit.weights = peer.heartbeat.weights.stamp
        submit.is_flex, submit.owner, submit.priority = order.is_flex, order.owner, order.priority
        self._send(peer.subject, submit, self._subjects.bounce(self._frontend, peer.id, serial))


def _has_room(peer: Peer) -> bool:
    return peer.has_room


def _free(pool: Pool) -> list[Peer]:
    return [peer for peer in pool.peers if peer.has_room]


def _weight(job: Job) -> int:
    return _TOKENS_FOR_ANY_JOB + flex.prompt_size(job)
