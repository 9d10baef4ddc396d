"""Who gives up a slot when there are too few. No I/O.

A job is set aside as in a failover: cancelled, and later sent again with the tokens that it has given.
"""

from collections.abc import Iterable

from tokenbus_frontend.fleet.line import Line
from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_protocol.rules import can_be_set_aside as can_be_set_aside

# The part of a worker that a request's further choices leave free, if they could not be set aside.
_RESERVE = 1 / 8


def open_to(order: Order, free: list[Peer]) -> list[Peer]:
    """The free workers on which the order may start another choice."""
    if not order.running:
        return free
    if order.running >= order.most_running:
        return []
    if can_be_set_aside(order.unplaced[0].job):
        return free
    return [peer for peer in free if peer.load + 1 / peer.capacity <= 1 - _RESERVE]


def next_trade(
    line: Line, orders: Iterable[Order], ranking_owners: Iterable[str]
) -> tuple[Order, Ticket] | None:
    """A waiting order, and the ticket whose slot it gets. `ranking_owners` have an order with a priority."""
    if (order := _first_claimant(line.in_turn())) is None:
        return None
    peers = _full_workers_for(order)
    # Other workers hand flex jobs back by themselves.
    given = _outranked(order, [peer for peer in peers if peer.flex_jobs and not peer.knows_flex])
    still_open = [peer for peer in peers if not (peer.is_full or (order.is_flex and peer.is_full_for_flex))]
    if given := given or (slot_for(order, orders, still_open) if still_open else None):
        return order, given
    # A key that trades one of its own slots takes nothing from the others, so it need not be its turn.
    for owner in ranking_owners:
        order = _first_claimant(line.of_owner(owner))
        if order is not None and (given := _outranked(order, _full_workers_for(order))):
            return order, given
    return None


def outranks(order: Order, other: Order) -> bool:
    if order.is_flex != other.is_flex:
        return other.is_flex
    return order.priority < other.priority and order.owner == other.owner


def slot_for(waiting: Order, orders: Iterable[Order], peers: list[Peer]) -> Ticket | None:
    """From a key that holds over twice as many as the waiting one would, or from a wide order of its own."""
    held = waiting.held
    hog, most = held.most_common(1)[0] if held else ("", 0)
    if most >= 2 * (held[waiting.owner] + 1):
        givers = [order for order in orders if order.owner == hog and order.running]
    elif not waiting.running:
        own = (order for order in orders if order.running > 1 and order.owner == waiting.owner)
        givers = [order for order in own if order.priority >= waiting.priority]
    else:
        return None
    givers = [order for order in givers if order.is_flex == waiting.is_flex]
    givers.sort(key=lambda order: (-order.priority, -order.running))
    return next((ticket for order in givers for ticket in by_loss(order, peers)), None)


def by_loss(order: Order, peers: list[Peer]) -> list[Ticket]:
    """Its choices on these workers that can be set aside, from the fewest tokens to read again."""
    if not order.is_admitted or order.crashed or not can_be_set_aside(order.tickets[0].job):
        return []
    running = [ticket for ticket in order.tickets if ticket.peer is not None and ticket.peer in peers]
    return sorted(running, key=lambda ticket: (len(ticket.tokens), -ticket.choice))


def _first_claimant(orders: Iterable[Order]) -> Order | None:
    for order in orders:
        may_widen = not order.running or can_be_set_aside(order.unplaced[0].job)
        if may_widen and not order.crashed and order.running < order.most_running:
            return order
    return None


def _full_workers_for(order: Order) -> list[Peer]:
    """Those that could run its next ticket, unless one of them has room for it."""
    peers = order.pool.fit_for(order.unplaced[0], order.pool.peers) if order.pool else []
    return [] if any(peer.has_room_for(order) for peer in peers) else peers


def _outranked(waiting: Order, peers: list[Peer]) -> Ticket | None:
    """Its client asked for it to give way, so a sampler's state only makes it the last of its rank to go."""

    def loss(ticket: Ticket) -> tuple[bool, int, bool, int]:
        order = ticket.order
        return not order.is_flex, -order.priority, not can_be_set_aside(ticket.job), len(ticket.tokens)

    tickets = (ticket for peer in peers for ticket in peer.tickets.values())
    givers = (each for each in tickets if outranks(waiting, each.order) and not each.order.crashed)
    return min(givers, key=loss, default=None)
