"""Decides whether a key's budgets have room for a request, from what this frontend knows. No I/O.

As with the limits by the minute, a request near the end of a budget waits a moment for the others' news.
"""

import math
from datetime import UTC, datetime, timedelta

from tokenbus_frontend.edge.account import counted
from tokenbus_frontend.edge.keys import Key, spell_moment
from tokenbus_frontend.edge.usage_book import UsageBook, month_of
from tokenbus_frontend.request.errors import BUDGET_SPENT, ApiError

# The share of a budget that may be overshot for want of news, and again before answers are cut off.
_SLACK = 0.01


class Budget:
    def __init__(self, key: Key, book: UsageBook) -> None:
        self.key = key
        # Of this frontend's open requests: the tokens taken so far, and those still expected.
        self.taken = self.expected = 0
        self._book = book
        # All that this frontend has ever let in or charged, and that figure at its two latest ticks.
        self.granted = 0
        self._marks = (0, 0)

    def tick(self) -> None:
        self._marks = (self._marks[1], self.granted)

    def has_room(self, tokens: int, others: int, day: str, now: float) -> bool:
        """Raises if it never will in this period. False means: ask again after a tick."""
        taken, expected = self.taken, self.expected
        for their_taken, their_expected in self._book.open_elsewhere(self.key.name, now):
            taken, expected = taken + their_taken, expected + their_expected
        unheard, fits = others * (self.granted - self._marks[0]), True
        for period, limit in self._limits(day):
            left = limit - self._book.spent(self.key.name, period) - taken
            if tokens > left:
                raise _spent(limit, period, left, tokens)
            room = left - expected - tokens
            fits = fits and room >= 0 and unheard <= room + _SLACK * limit
        return fits

    def overrun(self, day: str, now: float) -> ApiError | None:
        taken = self.taken + sum(taken for taken, _ in self._book.open_elsewhere(self.key.name, now))
        for period, limit in self._limits(day):
            if self._book.spent(self.key.name, period) + taken > limit * (1 + _SLACK):
                return _spent(limit, period, 0, 0)
        return None

    def is_news(self, tokens: int, others: int) -> bool:
        """Whether the others should hear of so many at once."""
        least = min(self.key.tokens_per_day or math.inf, self.key.tokens_per_month or math.inf)
        return tokens * (others + 1) > _SLACK * least

    def _limits(self, day: str) -> list[tuple[str, int]]:
        """The month first, since its end is what a key that has spent both must wait for."""
        limits = ((month_of(day), self.key.tokens_per_month), (day, self.key.tokens_per_day))
        return [(period, limit) for period, limit in limits if limit is not None]


def _spent(limit: int, period: str, left: int, wanted: int) -> ApiError:
    if period == month_of(period):
        name, end = "month", (datetime.fromisoformat(f"{period}-28T00Z") + timedelta(days=4)).replace(day=1)
    else:
        name, end = "day", datetime.fromisoformat(f"{period}T00Z") + timedelta(days=1)
    state = f"has {left} left, and this request needs about {wanted}" if left > 0 else "is spent"
    budget = f"This API key's budget of {counted(limit, 'token')} a {name}"
    message = f"{budget} {state}. It starts anew at {spell_moment(end)}"
    seconds = max(math.ceil((end - datetime.now(UTC)).total_seconds()), 1)
    return ApiError(429, message, code=BUDGET_SPENT, retry_after=seconds)
