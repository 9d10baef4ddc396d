"""How long a waiting ticket waits, and what it is told then. No I/O."""

from tokenbus_frontend.fleet.fitness import has_what_it_needs
from tokenbus_frontend.fleet.order import Ticket
from tokenbus_frontend.fleet.pool import Pool
from tokenbus_frontend.request.errors import ApiError, unavailable

# After a pause, even with no --wait-seconds, for the workers to say that they have resumed.
_LEAST_SECONDS_AFTER_PAUSE = 1.0


def reason_to_give_up(
    ticket: Ticket, pool: Pool, now: float, wait: float, is_paused: bool
) -> ApiError | None:
    order = ticket.order
    if order.is_flex and (is_paused or _may_get_a_worker(ticket, pool)):
        order.deadline, order.stranded_at = now + max(wait, _LEAST_SECONDS_AFTER_PAUSE), None
        return None
    if not order.is_admitted:
        if is_paused:
            order.deadline = now + max(wait, _LEAST_SECONDS_AFTER_PAUSE)
        if now < order.deadline:
            return None
        if pool.peers:
            return unavailable("The server is overloaded: no worker had room in time", "overloaded")
        return no_worker(wait)
    if not pool.peers:
        return no_worker(wait) if now - pool.empty_since >= wait else None
    if pool.fitness.strands(order, now - wait):
        return no_worker(wait)
    # An answer that a pause has kept takes whatever there is afterwards.
    if (is_paused and order.weights is None) or any(has_what_it_needs(peer, ticket) for peer in pool.peers):
        order.stranded_at = None
    elif order.stranded_at is None:
        order.stranded_at = now
    elif now - order.stranded_at >= wait:
        message = "No worker has the weights or the adapter that this answer began with"
        return unavailable(message, "weights_changed")
    return None


def _may_get_a_worker(ticket: Ticket, pool: Pool) -> bool:
    return bool(pool.fit_for(ticket, pool.peers)) if pool.peers else not pool.is_replaced


def no_worker(waited: float) -> ApiError:
    """It names no model, since a key may know only an alias of the name that a pool has."""
    return unavailable(f"No worker for the model appeared within {waited:g} s", "no_worker")
