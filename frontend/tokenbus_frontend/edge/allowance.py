"""One frontend's view of a per-minute limit that all frontends spend from."""

from tokenbus_protocol.messages import Spent


class Allowance:
    """A leaky bucket that holds one minute's worth. Without a limit it counts nothing."""

    __slots__ = ("_debt", "_drained", "_marks", "_reported", "limit", "total")

    def __init__(self) -> None:
        self.limit: int | None = None
        # All that this frontend has ever spent, and that figure at its latest report and two latest ticks.
        self.total = self._reported = 0
        self._marks = (0, 0)
        self._debt = self._drained = 0.0

    @property
    def recent(self) -> int:
        """Spent here so lately that the others may not have heard."""
        return self.total - self._marks[0]

    def set_limit(self, limit: int | None, now: float) -> None:
        """What was spent stays spent, but a lower limit does not turn it into hours of debt."""
        debt = self.debt(now)
        if limit is None or limit < (self.limit or 0):
            self._debt = min(debt, limit or 0)
        self.limit = limit

    def debt(self, now: float) -> float:
        if self.limit is not None:
            debt = self._debt - (now - self._drained) * self.limit / 60
            self._debt = debt if debt > 0 else 0.0
        self._drained = now
        return self._debt

    def spend(self, amount: int, now: float) -> None:
        """A negative amount is a refund."""
        if self.limit is not None:
            self._debt = (self._debt if now == self._drained and self._debt >= 0 else self.debt(now)) + amount
            self.total += amount

    def tick(self) -> None:
        self._marks = (self._marks[1], self.total)

    def has_news(self, share: float) -> bool:
        return self.limit is not None and abs(self.total - self._reported) > share * self.limit

    def report(self, now: float) -> Spent:
        new, self._reported = self.total - self._reported, self.total
        return Spent(self.total, new, self.debt(now))

    def hear(self, theirs: Spent, earlier: Spent | None, now: float) -> None:
        """Totals make up for lost reports. Their debt bounds what is still owed of spending long ago."""
        if self.limit is None:
            return
        amount = theirs.new if earlier is None else theirs.total - earlier.total
        self._debt = self.debt(now) + min(amount, theirs.debt)
        if earlier is None:
            self._debt = max(self._debt, theirs.debt)
