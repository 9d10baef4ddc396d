"""Finds stop strings in a stream of bytes, in time that hardly depends on their number or length."""

from bisect import bisect_left
from functools import lru_cache


class Stops:
    """A request's stop strings, which its choices share."""

    __slots__ = ("beginnings", "first_bytes", "patterns", "texts")

    def __init__(self, stops: tuple[str, ...]) -> None:
        self.texts = {stop.encode(errors="surrogatepass"): stop for stop in stops}
        self.patterns = tuple(sorted(self.texts))
        self.first_bytes = frozenset([pattern[0] for pattern in self.patterns])
        self.beginnings = frozenset([stop[:2] for stop in stops])

    def begun_by(self, data: bytes) -> bytes:
        """The longest end of `data` that is a stop or the start of one."""
        patterns = self.patterns
        while data:
            place = bisect_left(patterns, data)
            if place < len(patterns) and patterns[place].startswith(data):
                break
            data = data[1:]
        return data


stops_of = lru_cache(maxsize=8)(Stops)


class StopMatcher:
    """The stop that is complete first wins, then the longest, so tokenization cannot change the text."""

    __slots__ = ("_begun", "_keep_stop", "found", "released", "seen", "stops")

    def __init__(self, stops: tuple[str, ...], *, keep_stop: bool) -> None:
        self.stops = stops_of(stops)
        self._keep_stop = keep_stop
        # The longest end of the bytes seen that a stop starts with.
        self._begun = b""
        # Of the bytes seen, the first `released` are certain to be in the answer.
        self.seen = 0
        self.released = 0
        self.found: str | None = None

    def push(self, data: bytes, *, armed: bool) -> None:
        """Unless armed, matches are passed over."""
        stops, begun, before = self.stops, self._begun, self.seen
        self.seen += len(data)
        for place, byte in enumerate(data) if stops.patterns else ():
            if not begun and byte not in stops.first_bytes:
                continue
            begun = stops.begun_by(begun + data[place : place + 1])
            if armed and begun.endswith(stops.patterns):
                pattern = max(filter(begun.endswith, stops.patterns), key=len)
                self.found = stops.texts[pattern]
                self.released = before + place + 1 - (0 if self._keep_stop else len(pattern))
                return
        self._begun = begun
        self.released = self.seen if self._keep_stop else self.seen - len(begun)

    @property
    def idle(self) -> bool:
        """Whether no stop has begun."""
        return not self._begun

    def flush(self) -> None:
        """No stop goes on past this point."""
        self._begun = b""
        if self.found is None:
            self.released = self.seen
