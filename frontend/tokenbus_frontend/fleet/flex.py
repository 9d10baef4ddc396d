"""Where and how fast flex jobs start. No I/O. A worker takes their slots back by itself."""

from tokenbus_frontend.fleet.peer import Peer
from tokenbus_protocol.job import Job

# An engine reads prompts in order, so an ordinary request waits for the flex ones that came before it.
# These bound their tokens. Alone, they must still fill an engine's steps.
_MOST_UNREAD_BESIDE_OTHERS = 256
_MOST_UNREAD_ALONE = 16384
_MEDIA_BYTES_PER_TOKEN = 8
# How much fuller than the emptiest a worker may be, and still be chosen for its cache.
_LEEWAY = 1 / 4


def takes_flex_now(peer: Peer) -> bool:
    if not peer.has_room_for_flex:
        return False
    unread = sum(
        prompt_size(ticket.job) + ticket.resumed
        for ticket in peer.tickets.values()
        if ticket.order.is_flex and not ticket.has_advanced
    )
    return unread < (_MOST_UNREAD_ALONE if peer.spare_slots == peer.capacity else _MOST_UNREAD_BESIDE_OTHERS)


def emptiest(peers: list[Peer]) -> list[Peer]:
    """Routers go by `Peer.load`, which leaves flex jobs out, so they would not spread those."""
    free = [(peer.spare_slots - peer.flex_jobs - peer.other_flex_jobs) / peer.capacity for peer in peers]
    least = max(free) - _LEEWAY
    return [peer for peer, part in zip(peers, free, strict=True) if part >= least]


def prompt_size(job: Job) -> int:
    """In tokens, or their worth."""
    return sum(
        len(part) if isinstance(part, list) else len(part.data) // _MEDIA_BYTES_PER_TOKEN
        for part in job.prompt
    )
