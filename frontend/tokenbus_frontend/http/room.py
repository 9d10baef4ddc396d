"""How many connections a process has files for, and what becomes of the rest.

With no file left, it could not refuse a client, answer a probe or reconnect to NATS. So it stops short.
The connections beyond that point are surplus: they serve probes, and any other request gets a 503.
"""

import logging
import time
from typing import Protocol

logger = logging.getLogger(__name__)

# A quarter of the limit, up to this, is kept for surplus connections, and as much for the process's own use.
_MOST_SPARE_FILES = 512
_IDLE_SECONDS = 5.0
_SECONDS_BETWEEN_SWEEPS = 1.0
_SECONDS_BETWEEN_WARNINGS = 10.0


class Guest(Protocol):
    def set_surplus(self, is_surplus: bool) -> None: ...

    def close_if_idle_for(self, seconds: float) -> None: ...

    def turn_out(self) -> None: ...


class Room:
    def __init__(self, open_file_limit: int) -> None:
        self._limit = open_file_limit
        self._spare = min(open_file_limit // 4, _MOST_SPARE_FILES)
        self.size = open_file_limit - 2 * self._spare
        self.surplus_count = 0
        self._guests: set[Guest] = set()
        # Oldest first.
        self._surplus: dict[Guest, None] = {}
        self._sweep_at = self._warn_at = 0.0

    def enter(self, guest: Guest) -> None:
        if len(self._guests) < self.size:
            self._guests.add(guest)
            return
        self.surplus_count += 1
        self._surplus[guest] = None
        guest.set_surplus(True)
        if len(self._surplus) > self._spare:
            self._pop_surplus().turn_out()
        self._make_room(time.monotonic())

    def leave(self, guest: Guest) -> None:
        if guest not in self._guests:
            self._surplus.pop(guest, None)
            return
        self._guests.remove(guest)
        if self._surplus:
            successor = self._pop_surplus()
            self._guests.add(successor)
            successor.set_surplus(False)

    def _pop_surplus(self) -> Guest:
        oldest = next(iter(self._surplus))
        del self._surplus[oldest]
        return oldest

    def _make_room(self, now: float) -> None:
        if now >= self._warn_at:
            self._warn_at = now + _SECONDS_BETWEEN_WARNINGS
            logger.warning(
                "Shedding load: the limit of %d open files allows %d connections (%d over it so far). "
                "Raise the hard limit (ulimit -Hn), or add frontends or --processes",
                self._limit,
                self.size,
                self.surplus_count,
            )
        if now >= self._sweep_at:
            self._sweep_at = now + _SECONDS_BETWEEN_SWEEPS
            for guest in list(self._guests):
                guest.close_if_idle_for(_IDLE_SECONDS)
