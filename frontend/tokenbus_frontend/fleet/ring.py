"""Gives each conversation a home among very many workers, with no news from them and no look at all of them.

Every frontend puts the workers on the same ring, so a turn finds the cache that the last one left.
"""

import math
import random
from bisect import bisect
from collections.abc import Callable

from xxhash import xxh3_64_intdigest

from tokenbus_frontend.fleet.cache.router import is_too_busy
from tokenbus_frontend.fleet.order import Order
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.fleet.routing import sibling_peer

# Of each worker. With fewer, some get far more conversations than others.
_POINTS = 32
_HOMES = 3
# For a conversation whose homes are busy, as when thousands open with the same words.
_STRANGERS = 5
_SECONDS_PER_MEAN = 0.25


class Ring:
    def __init__(self) -> None:
        self._peers: list[Peer] = []
        self._members: set[Peer] = set()
        self._points: list[int] = []
        self._at: dict[int, Peer] = {}
        self._mean_load = 0.0
        self._averaged_at = -math.inf

    def choose(
        self, order: Order, peers: list[Peer], has_room: Callable[[Peer], bool], now: float
    ) -> Peer | None:
        """`peers` is never empty, and is a new list when it changes. None if the few it tries are full."""
        if peers is not self._peers:
            self._follow(peers)
        if now - self._averaged_at > _SECONDS_PER_MEAN:
            self._averaged_at, self._mean_load = now, sum([peer.load for peer in peers]) / len(peers)
        if (sibling := sibling_peer(order.unplaced[0], self._members)) and has_room(sibling):
            return sibling
        points = self._points
        start = bisect(points, order.conversation)
        for turn in range(_HOMES + _STRANGERS):
            peer = self._at[points[(start + turn) % len(points)]] if turn < _HOMES else random.choice(peers)
            if has_room(peer) and not is_too_busy(peer, peer.load, self._mean_load):
                return peer
        return None

    def _follow(self, peers: list[Peer]) -> None:
        members = set(peers)
        gone = {point for peer in self._members - members for point in _points_of(peer)}
        new = {point: peer for peer in members - self._members for point in _points_of(peer)}
        self._peers, self._members = peers, members
        if gone:
            self._points = [point for point in self._points if point not in gone]
            for point in gone:
                del self._at[point]
        if new:
            self._at |= new
            self._points = sorted([*self._points, *new])


def _points_of(peer: Peer) -> list[int]:
    name = peer.id.encode()
    return [xxh3_64_intdigest(b"%b %d" % (name, number)) for number in range(_POINTS)]
