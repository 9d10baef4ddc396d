"""Decides whether a key may have one more request, from what this frontend knows. No I/O.

Other frontends' spending is heard of a tick or two late. So near a limit a request waits a moment
whenever the limit would break if each of the others had just spent as much as this one.
"""

import math
import sys

from tokenbus_frontend.edge.allowance import Allowance
from tokenbus_frontend.edge.keys import Key
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.messages import Tally

# The share of a limit that may be overshot for want of news.
_SLACK = 0.1
# A request that ended on another frontend still counts here for a moment, so a refusal waits this long.
_STALE_SECONDS = 0.4
_LEAST_EXPECTED_ANSWER = 256
# The part of each limit that batches may use, so that the key's other requests are not refused.
_BULK_SHARE = 3 / 4


class Account:
    def __init__(self) -> None:
        self.requests = Allowance()
        self.tokens = Allowance()
        self.max_concurrent: int | None = None
        self.running = 0
        self.running_elsewhere = 0
        self._reported_running = 0
        self._running_marks = (0, 0)
        self._usual_answer = 0.0

    @property
    def expected_answer(self) -> int:
        """The tokens to hold for a choice, so that a burst cannot all start before any of it has cost."""
        return max(_LEAST_EXPECTED_ANSWER, int(self._usual_answer))

    def set_limits(self, key: Key, now: float) -> None:
        self.requests.set_limit(key.requests_per_minute, now)
        self.tokens.set_limit(key.tokens_per_minute, now)
        self.max_concurrent = key.max_concurrent

    def open(self, others: int, now: float, waited: float, requests: int = 1) -> bool:
        """Count a request in, or raise its 429. False means: ask again after a tick."""
        if requests and not self._affords(self.requests, "request", requests, others, now):
            return False
        if (most := self.max_concurrent) is not None:
            free = most - self.running - self.running_elsewhere - 1
            if free < 0:
                if self.running < most and waited < _STALE_SECONDS:
                    return False
                raise _refusal(f"{counted(most, 'request')} at once", "concurrency_limit_exceeded", 1)
            if others * (self.running - min(self._running_marks)) > free + _SLACK * most:
                return False
        self.requests.spend(requests, now)
        self.running += 1
        return True

    def has_room_for_bulk(self, now: float) -> bool:
        most = self.max_concurrent
        if most is not None and self.running + self.running_elsewhere >= max(1, int(_BULK_SHARE * most)):
            return False
        limited = [(each.debt(now), each.limit) for each in (self.requests, self.tokens) if each.limit]
        return all(debt <= _BULK_SHARE * limit for debt, limit in limited)

    def hold_tokens(self, amount: int, others: int, now: float) -> bool:
        """Answers as `open` does."""
        if not self._affords(self.tokens, "token", amount, others, now):
            return False
        self.tokens.spend(amount, now)
        return True

    def slots_for_a_request(self) -> int:
        """Each choice takes one, and the key's open requests share `max_concurrent` of them."""
        if self.max_concurrent is None:
            return sys.maxsize
        return max(1, self.max_concurrent // max(1, self.running + self.running_elsewhere))

    def note_answer(self, tokens: float) -> None:
        self._usual_answer += (tokens - self._usual_answer) / 4

    def tick(self) -> None:
        self.requests.tick()
        self.tokens.tick()
        self._running_marks = (self._running_marks[1], self.running)

    def has_news(self, share: float) -> bool:
        """Whether the others are wrong by more than this share of a limit."""
        most = self.max_concurrent
        if most is not None and abs(self.running - self._reported_running) > share * most:
            return True
        return self.requests.has_news(share) or self.tokens.has_news(share)

    def report(self, now: float) -> Tally:
        self._reported_running = self.running
        return Tally(self.requests.report(now), self.tokens.report(now), self.running)

    def _affords(self, allowance: Allowance, unit: str, amount: int, others: int, now: float) -> bool:
        if (limit := allowance.limit) is None:
            return True
        # What exceeds a whole minute's worth goes when nothing is owed, and is paid off afterwards.
        left = limit - allowance.debt(now) - min(amount, limit)
        if left < 0:
            seconds = max(-left * 60 / limit, self._seconds_in_debt(now))
            raise _refusal(f"{counted(limit, unit)} per minute", "rate_limit_exceeded", math.ceil(seconds))
        return not others or others * allowance.recent <= left + _SLACK * limit

    def _seconds_in_debt(self, now: float) -> float:
        limit = self.tokens.limit
        return 0.0 if limit is None else (self.tokens.debt(now) + 1 - limit) * 60 / limit


def counted(number: int, unit: str) -> str:
    return f"{number} {unit}" if number == 1 else f"{number} {unit}s"


def _refusal(limit: str, code: str, seconds: int) -> ApiError:
    message = f"Rate limit reached: this API key may have {limit}. Try again in {seconds} s"
    return ApiError(429, message, code=code, retry_after=seconds)
