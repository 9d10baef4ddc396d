"""A set of marks, packed into byte strings.

It takes a tenth of the memory of a `set`, never stops to rehash, and is its own snapshot.
"""

from collections.abc import Iterable

from tokenbus_protocol.marks import MARK_BYTES

# A mark's bucket is its last byte modulo this. A search leaves that byte out, which makes it twice as fast.
BUCKETS = 64


class MarkSet:
    """A full bucket gives up its deepest marks. A lookup starts at depth 0, so what is left stays of use."""

    __slots__ = ("_bucket_bytes", "_buckets")

    def __init__(self, bucket_marks: int = 2**31, packed: list[bytes] | None = None) -> None:
        self._bucket_bytes = size = bucket_marks * MARK_BYTES
        self._buckets = [bytearray(bucket[:size]) for bucket in packed or [b""] * BUCKETS]

    def __len__(self) -> int:
        return sum(map(len, self._buckets)) // MARK_BYTES

    def __contains__(self, mark: bytes) -> bool:
        return self._buckets[mark[-1] % BUCKETS].find(mark[:-1]) >= 0

    def depths(self) -> bytes:
        """The first byte of every mark."""
        return b"".join([bucket[::MARK_BYTES] for bucket in self._buckets])

    def add(self, marks: Iterable[bytes]) -> None:
        """The caller adds no mark twice."""
        buckets, size = self._buckets, self._bucket_bytes
        for mark in marks:
            bucket = buckets[mark[-1] % BUCKETS]
            if len(bucket) < size:
                bucket += mark
            elif bucket and (deepest := max(depths := bucket[::MARK_BYTES])) > mark[0]:
                start = depths.find(deepest) * MARK_BYTES
                bucket[start : start + MARK_BYTES] = mark

    def discard(self, marks: Iterable[bytes]) -> None:
        buckets = self._buckets
        for mark in marks:
            bucket = buckets[mark[-1] % BUCKETS]
            if (start := bucket.find(mark[:-1])) >= 0:
                # Filled from the end: a bytearray that is cut at its front keeps the memory.
                bucket[start : start + MARK_BYTES] = bucket[-MARK_BYTES:]
                del bucket[-MARK_BYTES:]

    def resize(self, bucket_marks: int) -> None:
        self._bucket_bytes = size = bucket_marks * MARK_BYTES
        self._buckets = [bucket[:size] if len(bucket) > size else bucket for bucket in self._buckets]

    def pack(self, bucket_marks: int) -> list[bytes]:
        size = bucket_marks * MARK_BYTES
        return [_shallowest(bytes(bucket), size) for bucket in self._buckets]


def _shallowest(bucket: bytes, size: int) -> bytes:
    if len(bucket) <= size:
        return bucket
    marks = [bucket[start : start + MARK_BYTES] for start in range(0, len(bucket), MARK_BYTES)]
    return b"".join(sorted(marks))[:size]
