"""Which workers exist, and the pools that they form."""

import logging
from collections.abc import Callable

from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.fleet.pool import Pool
from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.messages import Heartbeat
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
        self._frontend = frontend
        self._subjects = subjects
        self._clock = clock

    def note(self, heartbeat: Heartbeat) -> None:
        now, peer = self._clock(), self.peers.get(heartbeat.worker)
        takes_work = heartbeat.state == "serving" and heartbeat.role == "whole" and not heartbeat.requires
        before = (peer.card, peer.capacity) if peer and peer.is_serving else None
        if peer is None:
            if not takes_work:
                return
            peer = Peer(heartbeat, self._subjects.worker(heartbeat.worker), now)
            self.peers[peer.id] = peer
        peer.update(heartbeat, self._frontend, now)
        if not takes_work:
            self.retire(peer)
        elif before != (peer.card, peer.capacity):
            peer.is_serving = True
            logger.info("Worker %s joined with %s", peer.id, ", ".join(heartbeat.names))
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
        self._regroup()

    def _regroup(self) -> None:
        serving = [peer for peer in self.peers.values() if peer.is_serving and peer.card in self.pools]
        with_cards = [(peer, self.pools[peer.card].card) for peer in serving]
        for pool in self.pools.values():
            pool.choose_peers(with_cards, self._clock())
        self.offers = {}
        for digest in dict.fromkeys(peer.card for peer in serving):
            for name in self.pools[digest].card.names:
                self.offers.setdefault(name, []).append(self.pools[digest])
        for pools in self.offers.values():
            pools[:] = [pool for pool in pools if not any(_exceeds(other.card, pool.card) for other in pools)]


def _exceeds(card: ModelCard, other: ModelCard) -> bool:
    return covers(card, other) and not covers(other, card)
