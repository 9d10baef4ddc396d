"""One budget for the memory that requests take. Each claims its bytes before it allocates them."""

import asyncio
import contextlib
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from contextvars import ContextVar

from tokenbus_frontend.request.errors import ApiError, shutting_down

# A key may hold this many times what it leaves free, so every further key finds room. An answer that is
# being generated may go further than a newcomer, since its loss would waste a worker's time.
_TO_BEGIN = 3
_TO_GO_ON = 7
_MOST_WAITING_FOR_A_KEY = 64
_SEE_OPTION = "(--request-memory-bytes)"


class Memory:
    """Without keys, each request stands for a key of its own, so that large ones leave room for small."""

    def __init__(self, size: int, wait_seconds: float) -> None:
        self.size = size
        self.used = 0
        self.refusals = 0
        self.wait_seconds = wait_seconds
        self.by_owner = defaultdict[str, int](int)
        # Oldest first, with the bytes that each waits for.
        self.waiting: dict[Claim, tuple[int, asyncio.Future[None]]] = {}

    def wake(self) -> None:
        for claim, (more, granted) in list(self.waiting.items()):
            if not granted.done() and claim.try_to_grow(more, _TO_BEGIN):
                del self.waiting[claim]
                granted.set_result(None)

    def close(self) -> None:
        for _, granted in self.waiting.values():
            if not granted.done():
                granted.set_exception(shutting_down())

    def is_hopeless(self, claim: "Claim") -> bool:
        """Whether too many wait before it, or all that hold the memory that it lacks are waiting too."""
        fellows = [other for other in self.waiting if other.owner == claim.owner]
        if len(fellows) >= _MOST_WAITING_FOR_A_KEY:
            return True
        is_own = self.is_mostly_held_by(claim.owner)
        stuck, held = (fellows, self.by_owner[claim.owner]) if is_own else (list(self.waiting), self.used)
        return claim.size > 0 and claim.size + sum(other.size for other in stuck) == held

    def is_mostly_held_by(self, owner: str) -> bool:
        return bool(owner) and 2 * self.by_owner[owner] > self.used


class Claim:
    """One request's bytes. Not for threads."""

    __slots__ = ("_memory", "owner", "size")

    def __init__(self, memory: Memory, owner: str = "") -> None:
        self._memory = memory
        self.owner = owner
        self.size = 0

    @property
    def most(self) -> int:
        """What `grow` gives a request that is alone."""
        return self._memory.size * _TO_BEGIN // (_TO_BEGIN + 1)

    def try_to_grow(self, more: int, boldness: int = _TO_BEGIN) -> bool:
        memory, owner = self._memory, self.owner
        size, of_owner, used = self.size + more, memory.by_owner[owner] + more, memory.used + more
        if (of_owner if owner else size) > boldness * (memory.size - used):
            return False
        self.size, memory.by_owner[owner], memory.used = size, of_owner, used
        return True

    async def grow(self, more: int) -> None:
        """Before a request reaches a worker. Waits for room, or raises a 413, 429 or 503."""
        if self.try_to_grow(more):
            return
        memory = self._memory
        if self.size + more > self.most or memory.is_hopeless(self):
            raise self._refusal(more, self.most)
        granted = asyncio.get_running_loop().create_future()
        memory.waiting[self] = (more, granted)
        try:
            async with asyncio.timeout(memory.wait_seconds):
                await granted
        except TimeoutError:
            raise self._refusal(more, self.most) from None
        finally:
            memory.waiting.pop(self, None)

    def grow_now(self, more: int) -> None:
        """For what cannot wait, such as an answer that is being generated. Raises as `grow` does."""
        if not self.try_to_grow(more, _TO_GO_ON):
            raise self._refusal(more, self._memory.size * _TO_GO_ON // (_TO_GO_ON + 1))

    def shrink(self, less: int) -> None:
        memory = self._memory
        self.size -= less
        memory.used -= less
        memory.by_owner[self.owner] -= less
        if memory.waiting:
            memory.wake()

    def release(self) -> None:
        """At its request's end. A task that outlives the request can then take nothing for good."""
        self.shrink(self.size)
        self._memory = _UNLIMITED

    @contextlib.asynccontextmanager
    async def borrowing(self, more: int) -> AsyncIterator[None]:
        """For what one step needs only while it runs."""
        await self.grow(more)
        try:
            yield
        finally:
            self.shrink(more)

    def _refusal(self, more: int, most: int) -> ApiError:
        memory = self._memory
        memory.refusals += 1
        if self.size + more > most:
            message = f"The request needs more memory than the {most} bytes that one may take {_SEE_OPTION}"
            return ApiError(413, f"{message}. Send or ask for less at once", code="request_too_large")
        if memory.is_mostly_held_by(self.owner):
            message = f"This API key's open requests hold its whole share of memory {_SEE_OPTION}"
            return ApiError(429, message, code="memory_share_exceeded", retry_after=1)
        message = f"The server is overloaded: open requests hold all its memory {_SEE_OPTION}"
        return ApiError(503, message, code="overloaded", retry_after=1)


def unlimited_claim() -> Claim:
    """For a request that passes no gate."""
    return _UNLIMITED_CLAIM


_UNLIMITED = Memory(sys.maxsize, 0)
_UNLIMITED_CLAIM = Claim(_UNLIMITED)
# That of the request which is being served: for the store, and for keys to take turns.
current_claim = ContextVar("claim", default=_UNLIMITED_CLAIM)
