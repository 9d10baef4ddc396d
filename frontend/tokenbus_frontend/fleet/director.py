"""Gets directives to workers: an operator's new one, and those that a worker has missed."""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.fleet.roster import Roster
from tokenbus_protocol.directive import Directive
from tokenbus_protocol.messages import Direct
from tokenbus_protocol.rules import Send

_ASK_AGAIN_SECONDS = 1.0
# Longer than most answers, and than a large model takes to load.
_PATIENCE_SECONDS = 900.0
_LOOK_SECONDS = 0.01
# It was lost, or ran out of time, and may yet carry the directive out.
NO_ANSWER = "It did not answer"


class Director:
    def __init__(self, frontend: str, roster: Roster, send: Send, clock: Callable[[], float]) -> None:
        self._frontend = frontend
        self._roster = roster
        self._send = send
        self._clock = clock
        self._last_stamp = 0

    @property
    def is_complete(self) -> bool:
        return not any(peer.has_news for peer in self._roster.peers.values())

    def tick(self) -> None:
        now, roster = self._clock(), self._roster
        for peer in roster.peers.values():
            if now < peer.direct_at or peer.heartbeat.standing is None:
                continue
            if (pool := roster.pools.get(peer.card)) is not None:
                peer.direct_at = now + _ASK_AGAIN_SECONDS
                # Until it has told how it stands, it may have something later.
                lacking = [] if peer.has_news else roster.directives.lacking(pool.card, peer)
                if lacking or peer.has_news:
                    self._direct(peer, lacking)

    def workers_of(self, name: str) -> list[Peer]:
        """Of each model that has this name, whatever their state and role."""
        peers = self._roster.peers.values()
        first_names = {peer.heartbeat.names[0] for peer in peers if name in peer.heartbeat.names}
        return [peer for peer in peers if peer.heartbeat.names[0] in first_names]

    async def issue(self, directive: Directive, peers: list[Peer]) -> dict[str, str | None]:
        """By worker, why it failed, or None. Workers that drain and go meanwhile are left out."""
        # Another frontend's clock may be ahead.
        self._last_stamp = max(
            time.time_ns(), self._last_stamp + 1, self._roster.directives.latest_stamp() + 1
        )
        directive = replace(directive, stamp=self._last_stamp)
        outcomes: dict[str, str | None] = {}
        began, ask_at = self._clock(), 0.0
        while peers := [peer for peer in peers if not self._has_settled(peer, directive, outcomes)]:
            if (now := self._clock()) - began > _PATIENCE_SECONDS:
                return outcomes | {peer.id: NO_ANSWER for peer in peers}
            if now >= ask_at:
                ask_at = now + _ASK_AGAIN_SECONDS
                for peer in peers:
                    self._direct(peer, [directive])
            await asyncio.sleep(_LOOK_SECONDS)
        return outcomes

    def _has_settled(self, peer: Peer, directive: Directive, outcomes: dict[str, str | None]) -> bool:
        if peer.has(directive):
            outcomes[peer.id] = None
        elif peer.heartbeat.standing is None:
            outcomes[peer.id] = "Its release has no control"
        elif directive.stamp in peer.standing.failures:
            outcomes[peer.id] = peer.standing.failures[directive.stamp]
        elif self._roster.peers.get(peer.id) is peer:
            return False
        elif peer.heartbeat.state != "draining":
            outcomes[peer.id] = NO_ANSWER
        return True

    def _direct(self, peer: Peer, directives: list[Directive]) -> None:
        self._send(peer.subject, Direct(self._frontend, peer.standing.serial, directives))
