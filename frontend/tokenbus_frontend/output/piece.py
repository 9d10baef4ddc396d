"""A generated token on its way from the engine to an event."""

import msgspec

from tokenbus_protocol.formats.reading.roles import Role as Role
from tokenbus_protocol.formats.reading.roles import Verdict as Verdict
from tokenbus_protocol.job import Scores


class Piece(msgspec.Struct, gc=False):
    id: int
    scores: Scores | None
    # Its place in the answer, from 1.
    number: int
    # Its share of the output, less what `parts` has taken. All shares join to valid UTF-8.
    data: bytes
    # A skipped special token: it may be part of a marker, but it is never text.
    hidden: bool = False
    parts: list[tuple[Role, bytes]] = []
    # How many bytes of the answer there are, up to and including its own.
    answer_end: int = 0
    # False if it only carries text on behalf of a token that has been counted, or of none.
    is_token: bool = True
    # Whether that token already counts as reasoning.
    is_counted: bool = False
