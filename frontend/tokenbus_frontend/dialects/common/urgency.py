"""`priority` and `service_tier`. They change no answer, so no value is refused."""

from typing import Any

# What the bus can carry.
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1


def priority_of(given: Any) -> int:
    if given is None:
        return 0
    try:
        return max(_LOWEST, min(int(given), _HIGHEST))
    except (TypeError, ValueError, OverflowError):
        return 0


def is_flex(service_tier: object) -> bool:
    return service_tier == "flex"
