"""Tells an engine that has stopped from one that is slow: a slow one still takes steps."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable

POLL_SECONDS = 0.1


class Watchdog:
    """Counts polls, not the clock, so that time in which the worker itself was frozen is left out."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._silent_polls = 0
        self._silent_polls_of_rank = Counter[int]()
        self._was_given_work = False

    def stepped(self) -> None:
        self._silent_polls = 0
        self._was_given_work = False

    def rank_stepped(self, rank: int) -> None:
        self._silent_polls_of_rank[rank] = 0

    def gave_work(self) -> None:
        """For jobs that come and go between two polls."""
        self._was_given_work = True

    def poll(self, holds_jobs: bool) -> bool:
        """Whether the engine has stalled. Only a step clears the count, so cancels hide nothing."""
        if holds_jobs or self._was_given_work:
            self._silent_polls += 1
        self._was_given_work = False
        return self._is_too_long(self._silent_polls)

    def poll_ranks(self, busy_ranks: Iterable[int]) -> int | None:
        """A data-parallel rank that has stalled, which the others' steps would hide."""
        silences = self._silent_polls_of_rank
        silences.update(busy_ranks)
        return next((rank for rank, polls in silences.items() if self._is_too_long(polls)), None)

    async def watch(
        self,
        holds_jobs: Callable[[], bool],
        failure: Callable[[], str | None],
        busy_ranks: Callable[[], Iterable[int]] = tuple,
    ) -> str:
        """Wait until the engine has a failure or stalls, and say which."""
        stalled = f"made no progress for {self._stall_seconds:g} s; see --stall-seconds"
        while not (cause := failure()):
            if self.poll(holds_jobs()):
                return f"it {stalled}"
            if (rank := self.poll_ranks(busy_ranks())) is not None:
                return f"its data-parallel rank {rank} {stalled}"
            await asyncio.sleep(POLL_SECONDS)
        return cause

    def _is_too_long(self, polls: int) -> bool:
        return 0 < self._stall_seconds < (polls - 1) * POLL_SECONDS
