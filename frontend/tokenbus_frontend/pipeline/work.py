"""Takes up queued work, and gives it requests that pass the gate and the observer as a client's do."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.services import Services
from tokenbus_frontend.request.errors import BUDGET_SPENT, ApiError, unavailable
from tokenbus_frontend.request.memory import Claim, current_claim
from tokenbus_frontend.store.journal import Superseded
from tokenbus_frontend.store.queue import HOLD_SECONDS, Delivery, Item, Kind
from tokenbus_protocol.process import until

logger = logging.getLogger(__name__)

# How long a background response or a batch may take.
WINDOW_SECONDS = 24 * 3600

_MOST_RUNNING = 4096
# A key that this frontend lacks may be in a key file that has yet to reach it.
_NEW_KEY_SECONDS = 120.0
_LONGEST_RETRY_SECONDS = 5.0
_RETRY_AFTER_A_BUG_SECONDS = 60.0
# JetStream delivers what was put back before anything new, so one key's retries must not come too fast.
_SECONDS_BETWEEN_RETRIES = 0.05
_HAND_OVER_SECONDS = 2.0
_EVENTS = ("resumed", "completed", "failed", "cancelled", "expired")


def may_pass(error: ApiError) -> bool:
    """Whether work should wait and try again. A new frontend knows no model whose workers are away."""
    if error.code in (BUDGET_SPENT, "weights_changed"):
        return False
    return error.status in (429, 503) or error.code == "model_not_found"


async def uninterrupted(step: Coroutine[None, None, None]) -> None:
    """For a write and what must follow it. A cancellation takes effect afterwards."""
    task = asyncio.create_task(step)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise


class Assignment:
    """One item, for as long as this frontend has it."""

    def __init__(self, services: Services, item: Item, events: Counter[tuple[str, str]]) -> None:
        self.owner, self.name = item.owner, item.name
        self.services = services
        self.journals = services.journals
        self._kind = item.kind
        self._events = events

    def note(self, event: str) -> None:
        logger.info("%s: %s", self.name, event)
        self._events[self._kind, event] += 1

    @contextlib.asynccontextmanager
    async def visit(self, route: str, request_id: str, *, books: bool = True) -> AsyncIterator[Pipeline]:
        """It is charged and recorded only if it gets a status. Otherwise it will be made again."""
        services = self.services
        visit = Visit(route, {"method": "POST", "headers": [(b"x-request-id", request_id.encode())]})
        visit.is_generating, visit.owner = True, self.owner
        visit.claim = Claim(services.memory, self.owner)
        outer = current_claim.set(visit.claim)
        services.observer.arrived(visit)
        try:
            yield Pipeline(services, visit)
        finally:
            services.gate.leave(visit, books=books and visit.status != 0)
            if visit.status:
                services.observer.left(visit)
            else:
                services.observer.forget(visit)
            visit.claim.release()
            current_claim.reset(outer)


Handler = Callable[[Assignment], Awaitable[None]]


class WorkRunner:
    def __init__(self, services: Services, handlers: Mapping[Kind, Handler]) -> None:
        self._services = services
        self._handlers = handlers
        self._running: dict[tuple[Kind, str], tuple[Delivery, asyncio.Task[None]]] = {}
        self._events = Counter[tuple[str, str]]()
        self._held = Counter[str]()
        # By owner, the latest turn that a retry was given.
        self._retry_at: dict[str, float] = {}
        self._is_closed = False

    def metrics(self) -> Iterator[Metric]:
        running = GaugeMetricFamily("tokenbus_work_running", "Work that this frontend holds", labels=["kind"])
        events = CounterMetricFamily("tokenbus_work", "Work resumed or ended", labels=["kind", "event"])
        for kind in self._handlers:
            running.add_metric([kind], sum([held == kind for held, _ in self._running]))
            for event in _EVENTS:
                events.add_metric([kind, event], self._events[kind, event])
        yield from (running, events)

    async def run(self) -> None:
        if self._services.settings.work_max_bytes:
            await until(lambda: self._services.fleet.is_discovered)
            await asyncio.gather(self._take_all(), self._hold_all())

    async def hand_over(self) -> None:
        """Take no more, and give back what is running."""
        self._is_closed = True
        if tasks := [task for _, task in self._running.values()]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=_HAND_OVER_SECONDS)

    async def _take_all(self) -> None:
        while not self._is_closed:
            await until(lambda: len(self._running) < _MOST_RUNNING)
            if (delivery := await self._services.journals.queue.take()) is None:
                continue
            if (place := (delivery.item.kind, delivery.item.name)) in self._running:
                continue
            if self._is_closed:
                delivery.put_back(0)
            elif self._held[delivery.item.owner] >= _MOST_RUNNING - len(self._running):
                # A key holds no more than it leaves, so every further key finds a place.
                self._retry(delivery, 1)
            else:
                self._held[delivery.item.owner] += 1
                self._running[place] = delivery, asyncio.create_task(self._carry_out(delivery))

    async def _hold_all(self) -> None:
        while True:
            await asyncio.sleep(HOLD_SECONDS / 4)
            for delivery, _ in self._running.values():
                delivery.hold()

    async def _carry_out(self, delivery: Delivery) -> None:
        claim = Claim(self._services.memory, delivery.item.owner)
        current_claim.set(claim)
        try:
            if (seconds := await self._attempt(delivery)) is None:
                delivery.finish()
            else:
                delivery.put_back(seconds)
        except asyncio.CancelledError:
            delivery.put_back(0)
            raise
        except Superseded:
            # Its new holder keeps the item. If there is none, it comes again.
            logger.info("%s: left to another frontend", delivery.item.name)
        except Exception as error:
            if isinstance(error, ApiError) and may_pass(error):
                self._retry(delivery, min(error.retry_after or 1, _LONGEST_RETRY_SECONDS))
                return
            logger.exception("%s failed", delivery.item.name)
            if delivery.item.kind != "sweep" and delivery.age > 2 * WINDOW_SECONDS:
                delivery.finish()
            else:
                self._retry(delivery, _RETRY_AFTER_A_BUG_SECONDS)
        finally:
            del self._running[delivery.item.kind, delivery.item.name]
            self._held[claim.owner] -= 1
            claim.release()

    def _retry(self, delivery: Delivery, seconds: float) -> None:
        owner, now = delivery.item.owner, time.monotonic()
        turn = self._retry_at[owner] = max(now, self._retry_at.get(owner, 0) + _SECONDS_BETWEEN_RETRIES)
        delivery.put_back(turn - now + seconds)

    async def _attempt(self, delivery: Delivery) -> float | None:
        """Returns the seconds after which it should come again, unless it is finished."""
        services, item = self._services, delivery.item
        if item.kind == "sweep":
            return await services.journals.sweep(delivery)
        if delivery.age < _NEW_KEY_SECONDS and not services.gate.knows(item.owner):
            raise unavailable("Its key is not known here yet", "invalid_api_key")
        await self._handlers[item.kind](Assignment(services, item, self._events))
        return None
