"""Keeps a view of every worker's cache current and within one memory limit, with no I/O."""

from collections.abc import Callable

from tokenbus_frontend.fleet.cache.view import CacheView
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.fleet.roster import Roster
from tokenbus_protocol import rules
from tokenbus_protocol.mark_set import BUCKETS
from tokenbus_protocol.marks import MARK_BYTES
from tokenbus_protocol.messages import CacheRequest, CacheSnapshot, CacheUpdate, Heartbeat

_EMPTY_BUCKET_BYTES = 88
# A bytearray keeps up to an eighth in reserve.
_BYTES_PER_MARK = MARK_BYTES + 1
# A bucket is searched from end to end.
_MOST_BUCKET_MARKS = 1024
_ASK_AGAIN_SECONDS = 1.0
_REQUESTS_PER_TICK = 16


class CacheIndex:
    def __init__(
        self, frontend: str, roster: Roster, send: rules.Send, clock: Callable[[], float], max_bytes: int
    ) -> None:
        self._frontend = frontend
        self._peers = roster.peers
        self._send = send
        self._clock = clock
        self._max_bytes = max_bytes
        self._bucket_marks = self._share()
        self._behind: dict[Peer, CacheView] = {}

    def note(self, heartbeat: Heartbeat) -> None:
        """Call it after the roster has seen the heartbeat."""
        if heartbeat.cache_serial and (peer := self._peers.get(heartbeat.worker)):
            view = peer.cache or self._open_view(peer)
            view.announced = max(view.announced, heartbeat.cache_serial)
            self._check(peer, view)

    def receive(self, message: CacheUpdate | CacheSnapshot) -> None:
        if (peer := self._peers.get(message.worker)) is None:
            return
        view = peer.cache or self._open_view(peer)
        if isinstance(message, CacheUpdate):
            view.update(message)
        elif len(message.buckets) == BUCKETS:
            view.restore(message, self._bucket_marks)
        self._check(peer, view)

    def forget(self) -> None:
        self._behind.clear()
        for peer in self._peers.values():
            peer.cache = None

    def tick(self) -> None:
        self._share_out()
        now, allowance = self._clock(), _REQUESTS_PER_TICK
        for peer, view in list(self._behind.items()):
            if not view.is_behind or self._peers.get(peer.id) is not peer:
                del self._behind[peer]
            elif allowance and now >= view.ask_at:
                allowance -= 1
                view.await_snapshot(now + _ASK_AGAIN_SECONDS)
                self._send(peer.subject, CacheRequest(self._frontend, self._bucket_marks))
                # To the back, so that workers which never answer cannot use up every tick.
                self._behind[peer] = self._behind.pop(peer)

    def _check(self, peer: Peer, view: CacheView) -> None:
        if view.is_behind and peer not in self._behind:
            # Not at once: a heartbeat can overtake the update that it counts.
            view.ask_at = max(view.ask_at, self._clock() + rules.TICK_SECONDS)
            self._behind[peer] = view

    def _open_view(self, peer: Peer) -> CacheView:
        self._share_out()
        peer.cache = CacheView(self._bucket_marks)
        return peer.cache

    def _share(self) -> int:
        # Equal shares for the next power of two of workers, so that a growing fleet seldom resizes them.
        shares = 1 << max(0, len(self._peers) - 1).bit_length()
        bucket_bytes = self._max_bytes // shares // BUCKETS - _EMPTY_BUCKET_BYTES
        return max(0, min(bucket_bytes // _BYTES_PER_MARK, _MOST_BUCKET_MARKS))

    def _share_out(self) -> None:
        if (share := self._share()) != self._bucket_marks:
            self._bucket_marks = share
            for peer in self._peers.values():
                if peer.cache is not None:
                    peer.cache.marks.resize(share)
