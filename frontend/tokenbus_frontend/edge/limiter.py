"""Charges requests to their keys' accounts, on a real bus and clock."""

import asyncio
import time

from tokenbus_frontend.edge.account import Account
from tokenbus_frontend.edge.accounts import Accounts
from tokenbus_frontend.edge.keys import Keys
from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.http.visit import Visit
from tokenbus_protocol.messages import Message, Spending
from tokenbus_protocol.process import tick_for_ever, until
from tokenbus_protocol.rules import TICK_SECONDS

_RECOUNT_SECONDS = 0.25
# A new frontend hears what was spent while it looks for workers. Without a bus, it does not wait for ever.
_CATCH_UP_SECONDS = 2.0


class _Tab:
    """What one open request has been charged."""

    __slots__ = ("account", "generation", "requests", "tokens")

    def __init__(self, account: Account, requests: int) -> None:
        self.account = account
        self.requests = requests
        self.generation: Generation | None = None
        self.tokens = 0


class Limiter:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._accounts = Accounts(fleet.id)
        self._tabs: dict[Visit, _Tab] = {}
        self._recount_at = 0.0

    def set_keys(self, keys: Keys) -> None:
        self._accounts.set_keys(keys.values(), time.monotonic())

    def others(self) -> int:
        """How many other frontends are alive."""
        return self._accounts.others

    async def run(self) -> None:
        bus = self._fleet.bus
        await until(lambda: bus.client.is_connected)
        await bus.subscribe(bus.subjects.spending, self._receive)
        await tick_for_ever(self._tick)

    def has_room_for_bulk(self, owner: str) -> bool:
        account = self._accounts.use(owner, now := time.monotonic())
        return account is None or account.has_room_for_bulk(now)

    async def open(self, visit: Visit, requests: int = 1) -> None:
        while True:
            now = time.monotonic()
            if (account := self._accounts.use(visit.owner, now)) is None:
                return
            waited = now - visit.arrived
            is_informed = self._fleet.is_discovered or waited > _CATCH_UP_SECONDS
            if is_informed and account.open(self._accounts.others, now, waited, requests):
                self._tabs[visit] = _Tab(account, requests)
                return
            await asyncio.sleep(TICK_SECONDS)

    def hold_slots(self, visit: Visit, generation: Generation) -> None:
        if (tab := self._tabs.get(visit)) is not None:
            generation.order.width = tab.account.slots_for_a_request

    async def hold_tokens(self, visit: Visit, generation: Generation) -> None:
        """Charge the prompts and the answers to be expected. `close` makes it exact."""
        if (tab := self._tabs.get(visit)) is None or tab.account.tokens.limit is None:
            return
        account = tab.account
        if tab.tokens:
            # A worker refused its first prompt, which has been repaired.
            account.tokens.spend(-tab.tokens, time.monotonic())
            tab.generation, tab.tokens = None, 0
        tokens, expected = 0, account.expected_answer
        for prompt in generation.prompts:
            tokens += len(prompt.token_ids)
        for ticket in generation.tickets:
            tokens += min(ticket.job.max_tokens, expected)
        while not account.hold_tokens(tokens, self._accounts.others, time.monotonic()):
            await asyncio.sleep(TICK_SECONDS)
        tab.generation, tab.tokens = generation, tokens

    def close(self, visit: Visit) -> None:
        if (tab := self._tabs.pop(visit, None)) is None:
            return
        account, now = tab.account, time.monotonic()
        account.running -= 1
        if visit.status == 429 or visit.status >= 500:
            account.requests.spend(-tab.requests, now)
        if (generation := tab.generation) is not None:
            if tokens := generation.generated_tokens():
                account.note_answer(tokens / len(generation.tickets))
            account.tokens.spend(generation.spent().prompt_tokens + tokens - tab.tokens, now)

    def _tick(self) -> None:
        now = time.monotonic()
        if now >= self._recount_at:
            self._recount_at = now + _RECOUNT_SECONDS
            self._charge_long_answers(now)
        if (report := self._accounts.tick(now)) is not None:
            self._fleet.bus.send(self._fleet.bus.subjects.spending, report)

    def _charge_long_answers(self, now: float) -> None:
        for tab in self._tabs.values():
            if (generation := tab.generation) is None:
                continue
            # A prompt with images grows when a worker has counted them.
            if (more := generation.usage().prompt_tokens + generation.generated_tokens() - tab.tokens) > 0:
                tab.account.tokens.spend(more, now)
                tab.tokens += more

    def _receive(self, message: Message) -> None:
        if isinstance(message, Spending):
            self._accounts.hear(message, time.monotonic())
