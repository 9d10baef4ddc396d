"""The worker with the adapter in memory and most of the prompt cached, unless it is too busy."""

import random
from collections.abc import Iterator

from xxhash import xxh3_64_intdigest

from tokenbus_frontend.fleet.cache.demand import Demand
from tokenbus_frontend.fleet.order import Ticket
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_protocol.marks import leading_tokens, marks_of

# Too busy is this much over the mean load. The spare jobs let conversations stay put through chance peaks.
_BUSY_FACTOR = 1.25
_SPARE_JOBS = 4
# A prefix spreads while it alone brings each of its holders more than this part of a fair share.
_SPREAD_AT = 0.6
# Recent picks settle near ties in load. They are halved after this many for each worker.
_PICKS_PER_JOB = 16
_HALVING_PICKS = 16


class CacheAware:
    def __init__(self, chance: random.Random | None = None) -> None:
        self._random = (chance or random.Random()).random
        self._demand = Demand()
        self._picks = 0
        self._halved_at = 0

    def pick(self, ticket: Ticket, peers: list[Peer]) -> Peer:
        if len(peers) == 1:
            return peers[0]
        self._picks += 1
        ranked = rank_by_load(peers)
        job = ticket.job
        if job.adapter:
            ranked = [peer for peer in ranked if peer.is_warm(job.adapter)] or [_home(job.adapter, ranked)]
        peer = ranked[0]
        # An engine computes the whole prompt anyway if it is to be scored.
        if job.prompt_logprobs is None:
            tokens = leading_tokens(job)
            holder, mark = deepest_holder(ranked, marks_of(tokens, job.cache_salt))
            if mark is not None and not self._should_spread(mark, tokens, peers):
                peer = holder
        self._count(peer, peers)
        return peer

    def _should_spread(self, mark: bytes, tokens: list[int], peers: list[Peer]) -> bool:
        deserved = self._demand.note(mark, tokens, self._picks, len(peers)) / _SPREAD_AT
        return deserved > 1 and deserved > sum(mark in peer.cache.marks for peer in peers if peer.cache)

    def _count(self, picked: Peer, peers: list[Peer]) -> None:
        # The noise keeps frontends that see the same loads from going round in step.
        picked.recent_picks += 0.75 + self._random() / 2
        if self._picks - self._halved_at >= _HALVING_PICKS * len(peers):
            self._halved_at = self._picks
            for peer in peers:
                peer.recent_picks /= 2


def _home(adapter: str, peers: list[Peer]) -> Peer:
    """Frontends agree on it, so they do not each load the adapter elsewhere before the next heartbeat."""
    return max(peers, key=lambda peer: xxh3_64_intdigest((adapter + peer.id).encode()))


def is_too_busy(peer: Peer, load: float, mean: float) -> bool:
    return load > _BUSY_FACTOR * mean + _SPARE_JOBS / peer.capacity


def rank_by_load(peers: list[Peer]) -> list[Peer]:
    """The workers that are not too busy, idlest first. There is always one."""
    loads = {peer: peer.load for peer in peers}
    mean = sum(loads.values()) / len(loads)
    ranks = {
        peer: load + peer.recent_picks / (_PICKS_PER_JOB * peer.capacity)
        for peer, load in loads.items()
        if load <= mean or not is_too_busy(peer, load, mean)
    }
    return sorted(ranks, key=ranks.__getitem__)


def deepest_holder(peers: list[Peer], marks: Iterator[bytes]) -> tuple[Peer, bytes | None]:
    """The first of the workers that hold the most marks, and the last mark that it holds.

    Each is asked only for the mark that would beat the best so far, so the cost is workers plus marks.
    """
    best, held, wanted = peers[0], None, next(marks, None)
    for peer in peers:
        if wanted is None:
            break
        if peer.cache is not None:
            cached = peer.cache.marks
            while wanted is not None and wanted in cached:
                best, held, wanted = peer, wanted, next(marks, None)
    return best, held
