"""Writes each request into the usage book, and holds keys to their budgets, on a real clock."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from tokenbus_frontend.edge.bookkeeper import Bookkeeper, today
from tokenbus_frontend.edge.budget import Budget
from tokenbus_frontend.edge.keys import Keys
from tokenbus_frontend.edge.usage_book import PageName, UsageBook
from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import Usage
from tokenbus_protocol.process import tick_for_ever
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.rules import HEARTBEAT_SECONDS, TICK_SECONDS

_EXPECTED_ANSWER = 256


class _Hold:
    """One open request's part of a budget."""

    __slots__ = ("budget", "expected", "generation", "prompt_tokens", "taken")

    def __init__(self, budget: Budget, generation: Generation) -> None:
        self.budget = budget
        self.generation = generation
        self.prompt_tokens = sum([len(prompt.token_ids) for prompt in generation.prompts])
        self.taken = 0
        answers = [min(ticket.job.max_tokens, _EXPECTED_ANSWER) for ticket in generation.tickets]
        self.expected = self.prompt_tokens + sum(answers)


class Budgets:
    def __init__(self, fleet: Fleet, store_bus: Bus, others: Callable[[], int], wait_seconds: float) -> None:
        """`others` is the number of other frontends."""
        self._book = UsageBook(fleet.id)
        self.keeper = Bookkeeper(self._book, fleet.bus, store_bus)
        self._fleet = fleet
        self._others = others
        self._wait_seconds = wait_seconds
        self.by_key: dict[str, Budget] = {}
        self._holds: dict[Visit, _Hold] = {}
        # By key and model, ended requests of keys without budgets. Booking many at once is cheaper.
        self._unbooked = defaultdict[tuple[str, str], list[Usage]](list)
        self._day = today()
        self._changed: set[PageName] = set()
        # By key, how many tokens the others' figures are off by.
        self._news = Counter[str]()
        self._share_all_at = 0.0

    def set_keys(self, keys: Keys) -> None:
        earlier, self.by_key = self.by_key, {}
        for key in keys.values():
            if key.tokens_per_day or key.tokens_per_month:
                self.by_key[key.name] = earlier.get(key.name) or Budget(key, self._book)
                self.by_key[key.name].key = key

    async def run(self) -> None:
        await asyncio.gather(self.keeper.run(lambda: bool(self.by_key)), tick_for_ever(self._tick))

    async def close(self) -> None:
        self._book_ended()
        self._share(self._changed)
        await self.keeper.close()

    def check(self, visit: Visit) -> None:
        """Refuses a key that has nothing left, before its body is read."""
        if (budget := self.by_key.get(visit.owner)) is not None:
            budget.has_room(1, 0, self._day, visit.arrived)

    async def hold(self, visit: Visit, generation: Generation) -> None:
        budget = self.by_key[visit.owner]
        # It may be a second try, with another prompt or model.
        self._release(visit)
        hold, deadline = _Hold(budget, generation), time.monotonic() + self._wait_seconds
        while True:
            now = time.monotonic()
            is_informed = self.keeper.has_tried_to_read or now >= deadline
            if is_informed and budget.has_room(hold.expected, self._others(), self._day, now):
                break
            if now >= deadline:
                message = "What is left of this API key's budget is held by its open requests"
                raise ApiError(429, message, code="rate_limit_exceeded", retry_after=1)
            await asyncio.sleep(TICK_SECONDS)
        self._holds[visit] = hold
        budget.expected += hold.expected
        budget.granted += hold.expected
        self._note(visit.owner, hold.expected)

    def settle(self, visit: Visit, *, books: bool = True) -> None:
        held = self._release(visit) if self._holds else 0
        if books and (generation := visit.generation) is not None and generation.order.is_admitted:
            usage = generation.spent()
            self.book(visit.owner, generation.model.card.names[0], usage)
            if held:
                self._book_ended()
                self._note(visit.owner, usage.total_tokens)
        elif held:
            self._note(visit.owner, held)

    def book(self, owner: str, model: str, usage: Usage) -> None:
        self._unbooked[owner, model].append(usage)

    def _book_ended(self) -> None:
        for (key, model), usages in self._unbooked.items():
            self._changed.add(self._book.add(key, model, self._day, *usages))
        self._unbooked.clear()

    def _release(self, visit: Visit) -> int:
        if (hold := self._holds.pop(visit, None)) is None:
            return 0
        hold.budget.taken -= hold.taken
        hold.budget.expected -= hold.expected
        return hold.taken + hold.expected

    def _note(self, key: str, tokens: int) -> None:
        self._news[key] += tokens
        self._changed.add(self._book.page_of(key, self._day))

    def _tick(self) -> None:
        is_due = (now := time.monotonic()) >= self._share_all_at
        if not (is_due or self.by_key):
            return
        self._book_ended()
        self._day = today()
        for hold in self._holds.values():
            self._recount(hold)
        for budget in self.by_key.values():
            budget.tick()
        self._cut_overruns(now)
        if is_due:
            self._share_all_at = now + HEARTBEAT_SECONDS
            self._share(self._changed)
        else:
            others, budgets = self._others(), self.by_key
            urgent = [
                key
                for key, news in self._news.items()
                if key in budgets and budgets[key].is_news(news, others)
            ]
            self._share({self._book.page_of(key, self._day) for key in urgent})

    def _recount(self, hold: _Hold) -> None:
        generation, budget = hold.generation, hold.budget
        taken = hold.prompt_tokens + generation.generated_tokens() if generation.order.is_admitted else 0
        more = max(taken - hold.taken, 0)
        foreseen = min(more, hold.expected)
        hold.taken += more
        hold.expected -= foreseen
        budget.taken += more
        budget.expected -= foreseen
        budget.granted += more - foreseen
        self._note(budget.key.name, more - foreseen)

    def _cut_overruns(self, now: float) -> None:
        in_use = {hold.budget for hold in self._holds.values() if hold.budget.key.name in self.by_key}
        overrun = {budget for budget in in_use if budget.overrun(self._day, now)}
        for hold in [hold for hold in self._holds.values() if hold.budget in overrun]:
            if error := hold.budget.overrun(self._day, now):
                self._fleet.placement.fail(hold.generation.order, error)

    def _share(self, names: set[PageName]) -> None:
        for name in list(names):
            page = self._book.own[name]
            keys = [key for key in {*page.open, *self._news} if self._book.page_of(key, self._day) == name]
            # A key stays listed with nothing open, so that the others hear of that too.
            budgets = {key: self.by_key.get(key) for key in keys}
            page.open = {
                key: (each.taken, each.expected) if each else (0, 0) for key, each in budgets.items()
            }
            for key in keys:
                del self._news[key]
            self._changed.discard(name)
            self.keeper.share(name)
