"""What a ticket keeps for its reader, in little room."""

from collections import deque

import msgspec

from tokenbus_frontend.fleet.order import Ticket
from tokenbus_frontend.prompt.shared_ids import shared
from tokenbus_protocol.job import Scores

# A place in a list, with the room that a list keeps for growing.
POINTER_BYTES = 9
_BYTES_OVERHEAD = 56

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Scores).decode


class Shelf:
    __slots__ = ("_score_bytes", "scores", "size", "tokens")

    def __init__(self) -> None:
        # Of the next tokens to be read. The ticket's own follow them.
        self.scores: deque[bytes] = deque()
        # What the choice held when it was last counted.
        self.size = 0
        # How many the ticket had then.
        self.tokens = 0
        self._score_bytes = 0

    def put(self, ticket: Ticket) -> int:
        """Take the ticket's new scores. Returns the bytes of its tokens and of all scores."""
        tokens = ticket.tokens
        tokens[self.tokens :] = shared(tokens[self.tokens :])
        self.tokens = len(tokens)
        packed = list(map(_pack, ticket.scores))
        ticket.scores.clear()
        self.scores += packed
        self._score_bytes += sum(map(len, packed))
        return len(tokens) * POINTER_BYTES + self._score_bytes + len(self.scores) * _BYTES_OVERHEAD

    def take(self, count: int) -> list[Scores]:
        packed = [self.scores.popleft() for _ in range(min(count, len(self.scores)))]
        self._score_bytes -= sum(map(len, packed))
        return list(map(_unpack, packed))

    def clear(self) -> None:
        self.scores.clear()
        self._score_bytes = 0
