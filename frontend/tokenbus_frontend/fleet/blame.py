"""Telling a request that crashes engines from the bystanders that crash with it.

A crash counts against every request on that worker. Those that had no token from it are suspects, and are
tried one at a time on each worker. If a worker crashes during such a trial, it counts against that one alone.
"""

from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.request.errors import ApiError

MAX_CRASHES = 3
# An attempt that gave tokens for this long is not what brings engines down at once.
_CLEARED_AFTER_SECONDS = 5.0


def assign(peer: Peer, tickets: list[Ticket], now: float) -> list[Order]:
    """Count the crash of `peer` with these tickets, and return the orders that are out of chances."""
    on_trial = _order_on_trial(peer)
    blamed = [ticket for ticket in tickets if ticket.order is on_trial] or tickets
    orders = list(dict.fromkeys(ticket.order for ticket in blamed))
    for order in orders:
        review(order)
    for ticket in blamed:
        if ticket.has_advanced and now - ticket.since > _CLEARED_AFTER_SECONDS:
            ticket.order.crashed = frozenset()
    stuck = {ticket.order for ticket in blamed if not ticket.has_advanced}
    for order in orders:
        order.crashed |= {peer.id}
        order.is_suspect = order in stuck
    is_plain = len(orders) == 1 and orders[0].is_suspect
    return [order for order in orders if len(order.crashed) >= _chances(order, peer, is_plain)]


def review(order: Order) -> None:
    """Clear a batch once every job that was in a crash has run to its end."""
    if order.crashed and not any(ticket.is_open and ticket.failures for ticket in order.tickets):
        order.crashed, order.is_suspect = frozenset(), False


def open_for_trial(order: Order, peers: list[Peer]) -> list[Peer]:
    return [peer for peer in peers if _order_on_trial(peer) in (None, order)]


def verdict() -> ApiError:
    message = "The engines that ran this request kept crashing, so it is not tried again"
    return ApiError(500, message, code="engine_crashed")


def _chances(order: Order, crashed: Peer, is_plain: bool) -> int:
    """A plain culprit does not get a model's last worker as its last chance."""
    able = order.pool.fit_for(order.tickets[0], order.pool.peers) if order.pool else []
    survivors = [peer for peer in able if peer is not crashed]
    return MAX_CRASHES - 1 if is_plain and len(survivors) < 2 else MAX_CRASHES


def _order_on_trial(peer: Peer) -> Order | None:
    ticket = peer.trial
    return ticket.order if ticket and ticket.peer is peer and not ticket.has_advanced else None
