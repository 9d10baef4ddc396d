"""A quick test for whether a token's text could begin a stop string or a marker."""

import re
from collections.abc import Callable
from functools import lru_cache

from tokenbus_frontend.output.piece import Role
from tokenbus_protocol.formats.reading.regions import Region

Lookout = Callable[[str], object]


@lru_cache(maxsize=256)
def lookout_for(region: Region, stop_beginnings: frozenset[str]) -> Lookout | None:
    """None if nothing can begin here. It may raise a false alarm, but never misses."""
    beginnings = {beginning[:2] for way in region.exits for beginning in way.marker.beginnings}
    if region.role is Role.ANSWER:
        beginnings |= stop_beginnings
    patterns = [re.escape(beginning) for beginning in sorted(beginnings)]
    last_characters = {beginning[0] for beginning in beginnings if beginning}
    if region.exits:
        last_characters.update(" \t\n\r\v\f")
    patterns += [re.escape(character) + r"\Z" for character in sorted(last_characters)]
    return re.compile("|".join(patterns)).search if patterns else None
