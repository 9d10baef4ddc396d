"""A routed request's way among its model and the fall-backs, until one of them begins to answer."""

import asyncio
import time

from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_frontend.fleet.order import Order
from tokenbus_frontend.fleet.pool import Vacancy
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import ApiError, unavailable

_LOOK_SECONDS = 0.05


class Itinerary:
    def __init__(self, names: list[str], fleet: Fleet, request: GenerationRequest | None) -> None:
        # Served names, best first, and the one that is being tried.
        self.names = names
        self.name = self.first = names[0]
        # As it was before any model's preparation.
        self.request = request
        self._is_flex = request is not None and request.is_flex
        self._fleet = fleet
        # Each move builds the prompt again, so there are only so many.
        self._moves_left = len(names) - 1
        self._order: Order | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._is_called_away = False

    async def pick(self, arrived: float, owner: str, *, needs_room: bool) -> str:
        await self._fleet.wait_for_any(self.names, arrived, owner, self._is_flex)
        self.name = self._best() if needs_room else self._with_workers()[0]
        return self.name

    def watch(self, order: Order) -> None:
        """Take the order out of its line if another of the models can do better."""
        self._order = order
        if self._moves_left and len(self.names) > 1:
            self._timer = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look, order)

    def stop_watching(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def goes_on_after(self, error: ApiError) -> bool:
        """Whether to pick again."""
        order, self._order = self._order, None
        was_called_away, self._is_called_away = self._is_called_away, False
        if order is not None and not self._may_leave(order):
            return False
        if error.status == 400 and self.name != self.first and set(self._with_workers()) - {self.name}:
            # Its context may be shorter, say. The client is not to blame for that.
            self.names.remove(self.name)
            return True
        is_turned_away = order is not None and error.code in ("overloaded", "no_worker")
        if was_called_away or (is_turned_away and self._moves_left and self._best() != self.name):
            self._moves_left -= 1
            return True
        return False

    def _best(self) -> str:
        if self._is_flex:
            # It can wait, so only a model with no worker is passed over.
            return (self._with_workers() or self.names)[0]
        return max(self.names, key=self._fleet.vacancy)

    def _with_workers(self) -> list[str]:
        return [name for name in self.names if name in self._fleet.roster.offers]

    def _may_leave(self, order: Order) -> bool:
        """A stream's opening, which follows acceptance, has this model's count of the prompt."""
        is_streaming = order.is_admitted and self.request is not None and self.request.stream
        return order.first_token_at is None and not is_streaming

    def _look(self, order: Order) -> None:
        if order.pool is None or not self._may_leave(order):
            return
        if all(ticket.peer is None for ticket in order.tickets) and self._claims_better_place():
            self._is_called_away = True
            order.error = unavailable("The request moves to another model", "overloaded")
            self._fleet.placement.close(order)
            order.notify(order.tickets[0])
        else:
            self.watch(order)

    def _claims_better_place(self) -> bool:
        fleet, best, now = self._fleet, self._best(), time.monotonic()
        if best == self.name or fleet.vacancy(best) is Vacancy.NO_WORKER:
            return False
        if fleet.vacancy(self.name) is Vacancy.NO_WORKER:
            return True
        # One at a time, or a single free slot would draw the whole line.
        pool = fleet.roster.offers[best][0]
        if fleet.vacancy(best) is not Vacancy.SLOT or now - pool.drew_at < _LOOK_SECONDS:
            return False
        pool.drew_at = now
        return True
