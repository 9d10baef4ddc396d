"""Which workers exist, and the pools that they form."""

import logging
from collections.abc import Callable

from tokenbus_frontend.fleet.directives import Directives
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.fleet.pool import Pool
from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.messages import Heartbeat, Standing
from tokenbus_protocol.rules import covers
from tokenbus_protocol.subjects import Subjects

logger = logging.getLogger(__name__)


class Roster:
    def __init__(self, frontend: str, subjects: Subjects, clock: Callable[[], float]) -> None:
        self.peers: dict[str, Peer] = {}
        # By card digest.
        self.pools: dict[str, Pool] = {}
        # By model name, the pools to prepare requests with: a serving worker has their card, and none has
        # a card of the same weights that allows more.
        self.offers: dict[str, list[Pool]] = {}
        self.directives = Directives()
        # Each adapter's name, with the first name of its model.
        self.adapters: dict[str, str] = {}
        self._frontend = frontend
        self._subjects = subjects
        self._clock = clock

    def note(self, heartbeat: Heartbeat) -> None:
        now, peer = self._clock(), self.peers.get(heartbeat.worker)
        is_known = heartbeat.role in ("whole", "prefill") and not heartbeat.requires
        takes_work = is_known and heartbeat.state in ("serving", "pausing", "paused")
        before = _offer(peer.heartbeat) if peer and peer.is_serving else None
        if peer is None:
            if not takes_work:
                return
            peer = Peer(heartbeat, self._subjects.worker(heartbeat.worker), now)
            self.peers[peer.id] = peer
        peer.update(heartbeat, self._frontend, now)
        if not takes_work:
            self.retire(peer)
        elif before != _offer(heartbeat):
            peer.is_serving = True
            if before is None or before[0] != peer.card:
                logger.info("Worker %s joined with %s", peer.id, ", ".join(heartbeat.names))
            self._regroup()

    def note_standing(self, standing: Standing) -> None:
        if (peer := self.peers.get(standing.worker)) and standing.serial > peer.standing.serial:
            peer.note(standing)
            if pool := self.pools.get(peer.card):
                self.directives.learn(pool.card, peer)
                self._regroup()

    def retire(self, peer: Peer) -> None:
        """Give it no new work until it says that it is serving. It keeps what it has."""
        if peer.is_serving:
            peer.is_serving = False
            logger.info("Worker %s is leaving", peer.id)
            self._regroup()

    def remove(self, peer: Peer) -> None:
        del self.peers[peer.id]
        self._regroup()

    def add_card(self, digest: str, card: ModelCard) -> None:
        pool = Pool(digest, card, self._clock())
        pool.join_queues(self.pools.values())
        self.pools[digest] = pool
        for peer in self.peers.values():
            if peer.card == digest:
                self.directives.learn(card, peer)
        self._regroup()

    def _regroup(self) -> None:
        serving = [peer for peer in self.peers.values() if peer.is_serving and peer.card in self.pools]
        with_cards = [(peer, self.pools[peer.card].card) for peer in serving]
        for peer, card in with_cards:
            peer.is_behind = self.directives.is_behind(card, peer)
        for pool in self.pools.values():
            pool.choose_peers(with_cards, self._clock())
        self.offers = {}
        for digest in dict.fromkeys(peer.card for peer in serving if peer.heartbeat.role == "whole"):
            for name in self.pools[digest].card.names:
                self.offers.setdefault(name, []).append(self.pools[digest])
        for pools in self.offers.values():
            pools[:] = [pool for pool in pools if not any(_exceeds(other.card, pool.card) for other in pools)]
        self._offer_adapters()

    def _offer_adapters(self) -> None:
        self.adapters.clear()
        served = {name for pool in self.pools.values() for name in pool.card.names}
        for pool in self.pools.values():
            pool.adapters.clear()
        for (base, lineage), adapter in self.directives.adapters():
            if adapter.name in served or self.adapters.get(adapter.name, base) != base:
                continue
            offered = self.offers.get(base, [])
            pools = [pool for pool in offered if (pool.card.names[0], pool.card.lineage) == (base, lineage)]
            if not adapter.stamp:
                pools = [pool for pool in pools if any(adapter.key in peer.applied for peer in pool.peers)]
            for pool in pools:
                self.offers.setdefault(adapter.name, []).append(pool)
                if adapter.stamp:
                    pool.adapters[adapter.name] = adapter.digest
            # While its model has no worker at all, requests wait for one as the model's own do.
            if pools or not offered:
                self.adapters[adapter.name] = base


def _offer(heartbeat: Heartbeat) -> tuple[object, ...]:
    """What decides the jobs that a worker gets."""
    return (
        heartbeat.card,
        heartbeat.capacity,
        heartbeat.role,
        heartbeat.state,
        heartbeat.weights,
        heartbeat.pause,
    )


def _exceeds(card: ModelCard, other: ModelCard) -> bool:
    return covers(card, other) and not covers(other, card)
