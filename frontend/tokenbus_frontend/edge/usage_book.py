"""What each key has spent this month, by the pages of all frontends. No I/O."""

import zlib
from collections import Counter
from collections.abc import Iterator

from tokenbus_frontend.request.events import Usage
from tokenbus_protocol.messages import UsagePage, Used
from tokenbus_protocol.rules import FRONTEND_SILENCE_SECONDS

# A frontend spreads its keys over so many pages, so that one key's news is a small message.
_PAGES = 16

# A frontend, a day and a number.
PageName = tuple[str, str, int]


def month_of(day: str) -> str:
    return day[:7]


class UsageBook:
    def __init__(self, frontend: str) -> None:
        self.own: dict[PageName, UsagePage] = {}
        # By key, and day or month: the tokens of requests that have ended.
        self._spent = Counter[tuple[str, str]]()
        self._frontend = frontend
        # The serial of each other frontend's page, and its tokens by key.
        self._others: dict[PageName, tuple[int, dict[str, int]]] = {}
        # By key and frontend: when its open requests were last heard of, and their tokens.
        self._open: dict[str, dict[str, tuple[float, int, int]]] = {}

    def page_of(self, key: str, day: str) -> PageName:
        name = (self._frontend, day, zlib.crc32(key.encode()) % _PAGES)
        if name not in self.own:
            self.own[name] = UsagePage(*name)
        return name

    def add(self, key: str, model: str, day: str, *usages: Usage) -> PageName:
        name = self.page_of(key, day)
        models = self.own[name].used.setdefault(key, {})
        used = models.get(model) or models.setdefault(model, Used())
        before = _tokens(used)
        used.requests += len(usages)
        for usage in usages:
            used.prompt_tokens += usage.prompt_tokens
            used.cached_tokens += usage.cached_tokens
            used.completion_tokens += usage.completion_tokens
        self._count(key, day, _tokens(used) - before)
        return name

    def hear(self, page: UsagePage, now: float | None) -> None:
        """`now` is None for a stored page, whose open requests may have ended long ago."""
        name = (page.frontend, page.day, page.number)
        serial, earlier = self._others.get(name, (-1, {}))
        if page.frontend == self._frontend or page.serial < serial:
            return
        totals = {key: sum(map(_tokens, models.values())) for key, models in page.used.items()}
        self._others[name] = (page.serial, totals)
        for key, tokens in totals.items():
            self._count(key, page.day, tokens - earlier.get(key, 0))
        if now is not None:
            for key, (taken, expected) in page.open.items():
                self._open.setdefault(key, {})[page.frontend] = (now, taken, expected)

    def spent(self, key: str, period: str) -> int:
        return self._spent[key, period]

    def open_elsewhere(self, key: str, now: float) -> Iterator[tuple[int, int]]:
        """The tokens that other frontends' open requests have taken, and those still expected."""
        frontends = self._open.get(key, {})
        for frontend, (heard, taken, expected) in list(frontends.items()):
            if now - heard > FRONTEND_SILENCE_SECONDS:
                del frontends[frontend]
            else:
                yield taken, expected

    def forget_before(self, month: str) -> None:
        self._others = {name: page for name, page in self._others.items() if name[1] >= month}
        self._spent = Counter({place: tokens for place, tokens in self._spent.items() if place[1] >= month})

    def _count(self, key: str, day: str, tokens: int) -> None:
        self._spent[key, day] += tokens
        self._spent[key, month_of(day)] += tokens


def _tokens(used: Used) -> int:
    return used.prompt_tokens + used.completion_tokens
