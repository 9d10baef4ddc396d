"""The workers that can run what was prepared with one model card, and the queue that waits for them."""

from collections.abc import Collection
from enum import IntEnum

from msgspec.structs import replace

from tokenbus_frontend.fleet.fitness import Fitness, is_open_to
from tokenbus_frontend.fleet.line import Line
from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.fleet.ring import Ring
from tokenbus_protocol.card import ModelCard

_SHORTEST_DEFAULT_LINE = 64
SHORTEST_FLEX_LINE = 1024


class Vacancy(IntEnum):
    """What a new request would find, worst first."""

    NO_WORKER = 0
    FULL_LINE = 1
    LINE = 2
    SLOT = 3


class Pool:
    def __init__(self, digest: str, card: ModelCard, now: float) -> None:
        self.digest = digest
        self.card = card
        self.peers: list[Peer] = []
        self.prefillers: list[Peer] = []
        # By name, the digests of the adapters that directives have loaded.
        self.adapters: dict[str, str] = {}
        self.fitness = Fitness(card)
        self.ring = Ring()
        # Whether directives have left any worker other than as it started. If not, none need be looked at.
        self.is_directed = False
        # While there are no peers: since when, and the capacity that there was.
        self.empty_since = now
        self.capacity = 0
        # It has no peers, and workers with other weights have its names. So its own may never return.
        self.is_replaced = False
        # The queue, which pools with the same workers share. Interrupted tickets go before new ones.
        self.retries: dict[Ticket, None] = {}
        self.line = Line()
        self.flex_line = Line()
        self.open_orders: set[Order] = set()
        # When it last drew a request from another model's line.
        self.drew_at = 0.0

    @property
    def default_line_limit(self) -> int:
        """About two requests' time of waiting: a longer line only turns quick refusals into slow ones."""
        return max(_SHORTEST_DEFAULT_LINE, 2 * self.capacity)

    @property
    def is_waited_for(self) -> bool:
        return bool(self.retries or self.line.length or self.flex_line.length)

    def line_limit(self, max_queue: int | None) -> int:
        return self.default_line_limit if max_queue is None else max_queue

    def line_of(self, order: Order) -> Line:
        return self.flex_line if order.is_flex else self.line

    def surplus(self, newcomer: Order, max_queue: int | None) -> Order | None:
        """The order to refuse, if the newcomer has made its line too long."""
        line, limit = self.line_of(newcomer), self.line_limit(max_queue)
        if newcomer.is_flex:
            limit = max(limit, SHORTEST_FLEX_LINE)
        return line.surplus(newcomer) if len(line) > limit else None

    def vacancy(self, max_queue: int | None) -> Vacancy:
        if any(
            peer.has_room and not peer.is_behind and peer.heartbeat.state == "serving" for peer in self.peers
        ):
            return Vacancy.SLOT
        return Vacancy.LINE if len(self.line) < self.line_limit(max_queue) else Vacancy.FULL_LINE

    @property
    def is_paused(self) -> bool:
        """Requests then wait for as long as it takes."""
        states = {
            peer.heartbeat.state
            for peer in self.peers
            if not peer.is_behind or peer.heartbeat.state != "serving"
        }
        return bool(states) and "serving" not in states

    def is_kin(self, card: ModelCard) -> bool:
        own = self.card
        return card is own or (card.lineage == own.lineage and not set(card.names).isdisjoint(own.names))

    def choose_peers(self, serving: list[tuple[Peer, ModelCard]], now: float) -> None:
        if self.peers:
            self.empty_since = now
        kin = [peer for peer, card in serving if self.is_kin(card)]
        self.peers = [peer for peer in kin if peer.heartbeat.role == "whole"]
        self.prefillers = [peer for peer in kin if peer.heartbeat.role == "prefill"]
        self.is_replaced = not kin and any(set(card.names) & set(self.card.names) for _, card in serving)
        self.is_directed = any(
            peer.is_behind or peer.heartbeat.weights.stamp or peer.heartbeat.state != "serving"
            for peer in kin
        )
        self.fitness.note(self.peers, dict(serving), now)
        self.capacity = sum(peer.capacity for peer in self.peers) or self.capacity
        for order in self.open_orders:
            order.passed_by = frozenset()

    def fit_for(self, ticket: Ticket, peers: list[Peer]) -> list[Peer]:
        if self.is_directed or ticket.order.adapter or ticket.order.weight_version:
            peers = [peer for peer in peers if is_open_to(peer, ticket)]
        return self.fitness.among(peers, ticket.job, ticket.prompt_tokens, len(ticket.tokens))

    def give_adapter(self, ticket: Ticket) -> None:
        """Until it is tied to weights, an order follows its adapter's name."""
        order, job = ticket.order, ticket.job
        if order.weights is None:
            order.adapter = self.adapters.get(order.adapter_name, order.adapter)
        if job.adapter != order.adapter:
            # Every prefix cache goes by the salt.
            salt = (job.cache_salt or "")[len(job.adapter) :]
            ticket.job = replace(job, adapter=order.adapter, cache_salt=order.adapter + salt)

    def join_queues(self, others: Collection["Pool"]) -> None:
        """Make one queue of its own and those of its kin, so that keys take turns across cards."""
        lines = {other.line: other for other in others if self.is_kin(other.card)}
        for other in lines.values():
            self.retries |= other.retries
            for order in (*other.line, *other.flex_line):
                self.line_of(order).add(order)
        for other in others:
            if other.line in lines:
                other.line, other.flex_line, other.retries = self.line, self.flex_line, self.retries
