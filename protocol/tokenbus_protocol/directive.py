"""What an operator has told a model's workers. Of two directives with one key, the later stamp stands."""

import time

import msgspec

# Long after every process has heard of it.
_FORGET_NANOSECONDS = 86400 * 10**9


class Directive(msgspec.Struct, frozen=True, omit_defaults=True):
    # "adapter", "weights", "pause" or "cache".
    kind: str
    # Nanoseconds since 1970. 0 is from a worker's command line, and stays that worker's own.
    stamp: int = 0
    # An adapter's.
    name: str = ""
    # A path, or a pause's mode. None unloads or resumes.
    value: str | None = None
    # Of weights.
    version: str = ""
    is_3d: bool = False
    # Of the files at the path, once a worker has read them. Later workers must find the same.
    digest: str = ""

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.name

    @property
    def is_spent(self) -> bool:
        """Trainers name each step's adapter anew, so old unloads must not pile up."""
        return self.value is None and time.time_ns() - self.stamp > _FORGET_NANOSECONDS


class Weights(msgspec.Struct, frozen=True, array_like=True):
    """Which weights a worker has: those that it started with, or a directive's."""

    stamp: int = 0
    version: str = "default"


FIRST_WEIGHTS = Weights()
