"""The fleet on a real bus and clock."""

import asyncio
import functools
import logging
import math
import random
import time
from collections import ChainMap, Counter
from collections.abc import Iterable, Sequence

from tokenbus_frontend.fleet.cache.index import CacheIndex
from tokenbus_frontend.fleet.catalog import Catalog
from tokenbus_frontend.fleet.director import Director
from tokenbus_frontend.fleet.listing import Listing, listing_of
from tokenbus_frontend.fleet.patience import no_worker
from tokenbus_frontend.fleet.placement import Placement
from tokenbus_frontend.fleet.pool import SHORTEST_FLEX_LINE, Pool, Vacancy
from tokenbus_frontend.fleet.roster import Roster
from tokenbus_frontend.fleet.routing import ROUTERS
from tokenbus_frontend.fleet.tracker import Tracker
from tokenbus_frontend.model import Model
from tokenbus_frontend.request.errors import ApiError, shutting_down, unavailable, unknown_model
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.messages import CacheSnapshot, CacheUpdate, CardReply, Heartbeat, Hello, Message
from tokenbus_protocol.process import first_of, sleep_in_step, tick_for_ever, until
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.rules import PROBE_SECONDS
from tokenbus_protocol.subjects import new_process_id

logger = logging.getLogger(__name__)

_DISCOVERY_SECONDS = 0.3
_FIRST_CARDS_SECONDS = 15.0
_DEFAULT_MODEL_WAITERS = 1024
_SECONDS_ON_A_DESERTED_SERVER = 1.0
_SECONDS_BETWEEN_PROBES = 0.025


class Fleet:
    def __init__(self, settings: FrontendSettings) -> None:
        self.id = new_process_id()
        self.bus = bus = Bus(settings, f"tokenbus frontend {self.id}")
        self.is_discovered = False
        self.roster = Roster(self.id, bus.subjects, time.monotonic)
        self.placement = Placement(
            self.id,
            bus.subjects,
            bus.send,
            time.monotonic,
            ROUTERS[settings.routing](),
            wait_seconds=settings.wait_seconds,
            max_queue=settings.max_queue,
            min_prefill_tokens=settings.min_prefill_tokens,
        )
        self._settings = settings
        self.tracker = Tracker(self.roster, self.placement, time.monotonic)
        self.director = Director(self.id, self.roster, bus.send, time.monotonic)
        load = functools.partial(Model, trust_special_tokens=settings.trust_special_tokens)
        self._catalog = Catalog(self.id, self.roster, bus.send, load)
        self._index = CacheIndex(self.id, self.roster, bus.send, time.monotonic, settings.cache_index_bytes)
        # Each name that is expected or was ever served, with the first name of its model.
        self.first_names = ChainMap(
            {}, self.roster.adapters, {name: name for name in settings.expect_model}, {}
        )
        # The requests that wait for a name's first worker.
        self.waiters = Counter[str]()
        self.flex_waiters = Counter[str]()
        # Of those that are not flex, and of those that are.
        self._waiters_by_owner = Counter[str](), Counter[str]()

    async def run(self) -> None:
        bus = self.bus
        await bus.connect()
        await bus.subscribe(bus.subjects.frontend_and_bounces(self.id), self._receive, self._bounced)
        await bus.subscribe(bus.subjects.heartbeats, self._receive)
        bus.on_reconnect = self._reconnected
        watches = tick_for_ever(self._tick), self._probe_between_ticks(), self._follow_the_workers()
        await asyncio.gather(self._follow_caches(), self._discover(), *watches)

    def models(self) -> dict[str, Model]:
        """The models that have a worker now, by name."""
        return {name: self.model_in(name, pools[-1]) for name, pools in self.roster.offers.items()}

    def listings(self) -> dict[str, Listing]:
        """Also of the models whose workers have all gone."""
        served = {name: listing_of(model, has_worker=True) for name, model in self.models().items()}
        return self._catalog.listings | served

    def expect(self, names: Iterable[str]) -> None:
        """Treat these as --expect-model does, in place of the last call's."""
        self.first_names.maps[-1] = {name: name for name in names}

    def vacancy(self, name: str) -> Vacancy:
        pools = self.roster.offers.get(name, ())
        return max((pool.vacancy(self._settings.max_queue) for pool in pools), default=Vacancy.NO_WORKER)

    async def find(
        self, name: str, arrived: float, owner: str = "", is_flex: bool = False
    ) -> tuple[Model, Pool]:
        """As `offer`, but it waits if there should be workers."""
        while (found := self.offer(name)) is None:
            await self.wait_for_any([name], arrived, owner, is_flex)
        return found

    def offer(self, name: str) -> tuple[Model, Pool] | None:
        """The card to prepare a request with, and the workers for it."""
        if (pools := self.roster.offers.get(name)) is None:
            return None
        # During an upgrade a name has several cards. Each gets traffic in step with its capacity.
        pool = pools[0] if len(pools) == 1 else random.choices(pools, [each.capacity for each in pools])[0]
        return self.model_in(name, pool), pool

    def model_in(self, name: str, pool: Pool) -> Model:
        model = self._catalog.models[pool.digest]
        if name not in self.roster.adapters:
            return model
        adapter = self.roster.directives.adapter(pool.card, name)
        # While a new --lora-modules is rolled out, workers have different files under one name.
        if not adapter.stamp and (
            own := [peer.applied[adapter.key] for peer in pool.peers if adapter.key in peer.applied]
        ):
            adapter = random.choice(own)
        return model.with_adapter(name, adapter.digest)

    def close(self) -> None:
        """End every request, waiting or running, with an error that invites a retry."""
        error = self.placement.closed_by = shutting_down()
        for pool in self.roster.pools.values():
            for order in list(pool.open_orders):
                self.placement.fail(order, error)

    async def wait_for_any(
        self, names: Sequence[str], arrived: float, owner: str, is_flex: bool = False
    ) -> None:
        """Until one has a worker. The wait counts for the first."""
        name, deadline = names[0], arrived + self._settings.wait_seconds
        limit = _DEFAULT_MODEL_WAITERS if self._settings.max_queue is None else self._settings.max_queue
        waiters, by_owner = self.waiters, self._waiters_by_owner[is_flex]
        if is_flex:
            waiters, deadline, limit = self.flex_waiters, math.inf, max(limit, SHORTEST_FLEX_LINE)
        waiters[name] += 1
        by_owner[owner] += 1
        try:
            while self.roster.offers.keys().isdisjoint(names):
                if problem := self._catalog.problem(name):
                    raise problem
                if self.placement.closed_by is not None:
                    raise self.placement.closed_by.with_traceback(None)
                if self.is_discovered and name not in self.first_names:
                    raise unknown_model(name)
                if waiters.total() > limit and by_owner[owner] == max(by_owner.values()):
                    raise unavailable("The model has no worker, and its queue is full", "no_worker")
                if time.monotonic() >= deadline:
                    raise no_worker(self._settings.wait_seconds)
                await asyncio.sleep(0.05)
        except ApiError as error:
            if error.status >= 500:
                logger.warning("A request for %r ends with %d: %s", name[:200], error.status, error.code)
            raise
        finally:
            by_owner[owner] -= 1
            waiters[name] -= 1
            if not waiters[name]:
                del waiters[name]

    async def _discover(self) -> None:
        self.bus.send(self.bus.subjects.hello, Hello())
        await asyncio.sleep(_DISCOVERY_SECONDS)
        await first_of(
            until(lambda: self._catalog.is_complete and self.director.is_complete),
            timeout=_FIRST_CARDS_SECONDS,
        )
        self.is_discovered = True

    @property
    def _follows_caches(self) -> bool:
        return self._settings.routing == "cache-aware" and not self.placement.goes_by_conversation

    async def _follow_caches(self) -> None:
        """Only of so many workers, since every frontend pays for every worker's updates."""
        bus, peers, most = self.bus, self.roster.peers, self._settings.cache_index_workers
        while self._settings.routing == "cache-aware":
            self.placement.goes_by_conversation = False
            await bus.subscribe(bus.subjects.cache_updates, self._receive)
            await until(lambda: len(peers) > most, PROBE_SECONDS)
            logger.info("Over %d workers (--cache-index-workers): routing by conversation", most)
            self.placement.goes_by_conversation = True
            self._index.forget()
            await bus.unsubscribe(bus.subjects.cache_updates)
            # Well below, so that a fleet at the limit does not go back and forth.
            await until(lambda: len(peers) <= most * 3 // 4, PROBE_SECONDS)
            logger.info("%d workers: following their caches again", len(peers))

    async def _probe_between_ticks(self) -> None:
        while True:
            await sleep_in_step(_SECONDS_BETWEEN_PROBES if self.placement.busy else PROBE_SECONDS)
            self.tracker.probe()

    async def _follow_the_workers(self) -> None:
        """A NATS server that is cut off from its cluster keeps its clients, so they must leave it."""
        while True:
            was_stranded = self._is_stranded()
            await asyncio.sleep(_SECONDS_ON_A_DESERTED_SERVER)
            if was_stranded and self._is_stranded():
                logger.warning("Requests wait, and no worker is heard on this NATS server: trying another")
                await self.bus.client.force_reconnect()

    def _is_stranded(self) -> bool:
        if self.roster.peers or not self.bus.client.is_on_a_cluster:
            return False
        return bool(self.waiters or self.flex_waiters) or any(
            pool.open_orders for pool in self.roster.pools.values()
        )

    def _tick(self) -> None:
        is_roll_call = self.tracker.tick()
        self._index.tick()
        if is_roll_call:
            self._catalog.tick()
            self.director.tick()

    def _receive(self, message: Message) -> None:
        if isinstance(message, (CacheUpdate, CacheSnapshot)):
            if self._follows_caches:
                self._index.receive(message)
        elif isinstance(message, CardReply):
            self._catalog.receive(message.card)
        else:
            self.tracker.receive(message)
            if isinstance(message, Heartbeat):
                self.first_names |= dict.fromkeys(message.names, message.names[0])
                if self._follows_caches:
                    self._index.note(message)

    def _bounced(self, subject: str) -> None:
        self.tracker.bounced(*self.bus.subjects.parse_bounce(subject))

    def _reconnected(self) -> None:
        self.tracker.reconnected()
        self.bus.send(self.bus.subjects.hello, Hello())
