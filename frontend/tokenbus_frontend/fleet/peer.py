"""A worker, as one frontend knows it."""

import random

from tokenbus_frontend.fleet.cache.view import CacheView
from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_protocol import rules
from tokenbus_protocol.directive import Directive
from tokenbus_protocol.messages import Heartbeat, Standing

_PATIENCE_PER_LEASE, _PATIENCE_PER_SECOND = 1.5, 0.35


class Peer:
    def __init__(self, heartbeat: Heartbeat, subject: str, now: float) -> None:
        self.id = heartbeat.worker
        self.card = heartbeat.card
        self.capacity = heartbeat.capacity
        self.heartbeat = self.first_heartbeat = heartbeat
        self.subject = subject
        self.is_serving = True
        self.tickets: dict[int, Ticket] = {}
        # The latest suspect's ticket. See `blame`.
        self.trial: Ticket | None = None
        self.other_jobs = 0
        self.other_frontends = 0
        # It said "busy". That stands until it reports a change, whatever the counts here suggest.
        self.is_full = False
        # The like for flex jobs. This frontend's are also among `tickets` and `expected`.
        self.flex_jobs = 0
        self.other_flex_jobs = 0
        self.other_flex_frontends = 0
        self.is_full_for_flex = False
        # Whether it hands flex jobs back by itself. If not, they take up slots like any others.
        self.knows_flex = heartbeat.flex_by_frontend is not None
        self.announced = now
        # When it last answered this frontend, or was given work while it owed no answer.
        self.answered = now
        self.leased = now
        # The silence after which it is probed.
        self._patience = rules.QUICKEST_PROBE_SECONDS
        # For cache-aware routing. Frontends start apart, so that they break ties differently.
        self.cache: CacheView | None = None
        self.recent_picks = random.random() / 2
        # Of this frontend's prompts: their tokens, and how many of those were in the worker's cache.
        self.prompt_tokens = 0
        self.hit_tokens = 0
        # Tickets that will come to it from a prefill worker.
        self.expected = 0
        self.standing = Standing()
        self.applied: dict[tuple[str, str], Directive] = {}
        self.adapters: frozenset[str] = frozenset()
        # It has yet to pause, or to load the weights that its model has now.
        self.is_behind = False
        self.direct_at = now
        # The adapters that it was given since its last heartbeat.
        self.warming: set[str] = set()

    @property
    def load(self) -> float:
        own_jobs = len(self.tickets) + self.expected - (self.flex_jobs if self.knows_flex else 0)
        return (own_jobs + self.other_jobs) / self.capacity

    @property
    def has_room(self) -> bool:
        own_jobs = len(self.tickets) + self.expected - (self.flex_jobs if self.knows_flex else 0)
        return not self.is_full and rules.has_room(
            self.capacity, own_jobs, self.other_jobs, self.other_frontends
        )

    @property
    def spare_slots(self) -> int:
        """Those that are free or hold a flex job."""
        return self.capacity - (len(self.tickets) + self.expected - self.flex_jobs + self.other_jobs)

    @property
    def has_room_for_flex(self) -> bool:
        return not (self.is_full or self.is_full_for_flex) and rules.has_room_for_flex(
            self.spare_slots, self.flex_jobs, self.other_flex_jobs, self.other_flex_frontends
        )

    def has_room_for(self, order: Order) -> bool:
        return self.has_room_for_flex if order.is_flex else self.has_room

    @property
    def has_news(self) -> bool:
        """Whether it has a later standing than this frontend has heard."""
        return (self.heartbeat.standing or 0) > self.standing.serial

    def has(self, directive: Directive) -> bool:
        own = self.applied.get(directive.key)
        return (own.stamp if own else 0) >= directive.stamp

    def is_warm(self, adapter: str) -> bool:
        return adapter in self.warming or adapter in self.heartbeat.warm

    def note(self, standing: Standing) -> None:
        self.standing, self.adapters = standing, frozenset(standing.adapters)
        self.applied = {directive.key: directive for directive in standing.directives}
        self.direct_at = 0.0

    def update(self, heartbeat: Heartbeat, frontend: str, now: float) -> None:
        self.heartbeat, self.card, self.capacity = heartbeat, heartbeat.card, heartbeat.capacity
        own_jobs = heartbeat.running_by_frontend.get(frontend, 0)
        self.other_jobs = heartbeat.running - own_jobs
        self.other_frontends = len(heartbeat.running_by_frontend) - (own_jobs > 0)
        flex = [jobs for other, jobs in (heartbeat.flex_by_frontend or {}).items() if other != frontend]
        self.other_flex_jobs, self.other_flex_frontends = sum(flex), len(flex)
        self.is_full, self.is_full_for_flex = heartbeat.state == "paused", False
        self.warming.clear()
        self.announced = now

    def is_silent(self, now: float) -> bool:
        # Heartbeats do not show that this frontend's messages get through, so with work it must answer.
        heard = self.answered if self.tickets else max(self.announced, self.answered)
        return now - heard > rules.WORKER_SILENCE_SECONDS

    def needs_lease(self, now: float) -> bool:
        is_quiet = now - self.answered >= self._patience
        return now - self.leased >= (self._patience if is_quiet else rules.LEASE_SECONDS)

    def note_lease(self, now: float) -> None:
        """Patience settles just above the worker's step, where two or three leases a second are sent."""
        patience = self._patience * _PATIENCE_PER_LEASE * _PATIENCE_PER_SECOND ** (now - self.leased)
        self._patience = min(max(patience, rules.QUICKEST_PROBE_SECONDS), rules.PROBE_SECONDS)
        self.leased = now
