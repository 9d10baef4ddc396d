"""Which worker gets a job."""

from collections.abc import Callable, Collection
from typing import Protocol

from tokenbus_frontend.fleet.cache.router import CacheAware
from tokenbus_frontend.fleet.order import Ticket
from tokenbus_frontend.fleet.peer import Peer


class Router(Protocol):
    def pick(self, ticket: Ticket, peers: list[Peer]) -> Peer:
        """One of `peers`, which is never empty."""


class LeastLoaded:
    def __init__(self) -> None:
        self._turn = 0

    def pick(self, ticket: Ticket, peers: list[Peer]) -> Peer:
        # Ties go round, so that an idle fleet is used evenly.
        self._turn += 1
        start = self._turn % len(peers)
        return min(peers[start:] + peers[:start], key=lambda peer: peer.load)


class RoundRobin:
    def __init__(self) -> None:
        self._turn = 0

    def pick(self, ticket: Ticket, peers: list[Peer]) -> Peer:
        self._turn += 1
        return peers[self._turn % len(peers)]


def sibling_peer(ticket: Ticket, peers: Collection[Peer]) -> Peer | None:
    """Samples of one prompt stay together, to share its prefill. If they crash an engine, it is only one."""
    order = ticket.order
    if order.home is None:
        return None
    peer, job = order.home
    is_sibling = job is not ticket.job and (job.prompt is ticket.job.prompt or bool(order.crashed))
    return peer if is_sibling and peer in peers else None


ROUTERS: dict[str, Callable[[], Router]] = {
    "cache-aware": CacheAware,
    "least-loaded": LeastLoaded,
    "round-robin": RoundRobin,
}
