"""Who gives up a slot when there are too few. No I/O.

A job is set aside as in a failover: cancelled, and later sent again with the tokens that it has given.
"""

from collections.abc import Iterable

from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_protocol.job import Job

# The part of a worker that a request's further choices leave free, if they could not be set aside.
_RESERVE = 1 / 8


def can_be_set_aside(job: Job) -> bool:
    """A sampler with state would have to repeat every token first, which not every engine can do exactly."""
    has_state = job.grammar or job.presence_penalty or job.frequency_penalty or job.bad_words
    return job.task != "generate" or not (has_state or (job.seed is not None and job.temperature > 0))


def open_to(order: Order, free: list[Peer]) -> list[Peer]:
    """The free workers on which the order may start another choice."""
    if not order.running:
        return free
    if order.running >= order.most_running:
        return []
    if can_be_set_aside(order.unplaced[0].job):
        return free
    return [peer for peer in free if peer.load + 1 / peer.capacity <= 1 - _RESERVE]


def slot_for(waiting: Order, orders: Iterable[Order], peers: list[Peer]) -> Ticket | None:
    """From a key that holds over twice as many as the waiting one would, or from a wide order of its own."""
    held = waiting.held
    hog, most = held.most_common(1)[0] if held else ("", 0)
    if most >= 2 * (held[waiting.owner] + 1):
        givers = [order for order in orders if order.owner == hog and order.running]
    elif not waiting.running:
        givers = [order for order in orders if order.running > 1 and order.owner == waiting.owner]
    else:
        return None
    givers.sort(key=lambda order: -order.running)
    return next((ticket for order in givers for ticket in by_loss(order, peers)), None)


def by_loss(order: Order, peers: list[Peer]) -> list[Ticket]:
    """Its choices on these workers that can be set aside, from the fewest tokens to read again."""
    if not order.is_admitted or order.crashed or not can_be_set_aside(order.tickets[0].job):
        return []
    running = [ticket for ticket in order.tickets if ticket.peer is not None and ticket.peer in peers]
    return sorted(running, key=lambda ticket: (len(ticket.tokens), -ticket.choice))
