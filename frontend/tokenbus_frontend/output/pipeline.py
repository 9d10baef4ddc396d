"""The stages that may hold a token back: whole characters, then regions, then stop strings.

A token is held whole until each of its bytes is settled, so that its text, id and logprob travel together.
"""

from collections import deque

from tokenbus_frontend.output.piece import Piece, Role
from tokenbus_frontend.output.stops import StopMatcher
from tokenbus_frontend.output.utf8 import Utf8Gate
from tokenbus_frontend.output.writer import EventWriter
from tokenbus_frontend.request.events import Event
from tokenbus_protocol.formats.reading.splitter import Splitter

_REASONING = (Role.REASONING, Role.REASONING_FRAME)


class Pipeline:
    __slots__ = (
        "_call",
        "_gate",
        "_latest",
        "_min_tokens",
        "_parallel",
        "_unreleased",
        "_unsplit",
        "_writer",
        "ended",
        "last_number",
        "splitter",
        "stops",
    )

    def __init__(
        self, splitter: Splitter, stops: StopMatcher, min_tokens: int, writer: EventWriter, *, parallel: bool
    ) -> None:
        self.splitter = splitter
        self.stops = stops
        # Whether a stop string or the only call allowed has ended the output, and at which token.
        self.ended = False
        self.last_number = 0
        self._latest = 0
        self._parallel = parallel
        # The open call's text, in case it breaks and has to be sent after all.
        self._call: list[Piece] = []
        self._min_tokens = min_tokens
        self._writer = writer
        self._gate = Utf8Gate()
        self._unsplit: deque[Piece] = deque()
        self._unreleased: deque[Piece] = deque()

    @property
    def idle(self) -> bool:
        """Whether the next token's fate depends on its own text alone."""
        if self._gate.held or self._unsplit or self._unreleased or self.splitter.fresh:
            return False
        return self.splitter.region.otherwise is None and self.stops.idle and self._writer.idle

    @property
    def held_tokens(self) -> int:
        return len(self._gate.held) + len(self._unsplit) + len(self._unreleased) + len(self._call)

    def push(self, piece: Piece | None, events: list[Event], *, cut: bool = False) -> int:
        """None ends the output. Returns how many more tokens are now known to be reasoning."""
        for whole in self._gate.flush() if piece is None else self._gate.push(piece):
            self._unsplit.append(whole)
            self.splitter.push(whole.data)
        if piece is None:
            self.splitter.push(b"", final=True, cut=cut)
            if self.splitter.verdicts and not self._unsplit:
                self._unsplit.append(Piece(0, None, self._latest, b"", is_token=False))
        else:
            self._latest = piece.number
        reasoning_tokens = 0
        unsplit = self._unsplit
        while unsplit and not self.ended and self._split(unsplit[0]):
            reasoning_tokens += self._match_stops(unsplit.popleft())
        if piece is None:
            self.stops.flush()
        self._release(events)
        return reasoning_tokens

    def _split(self, piece: Piece) -> bool:
        """Move the piece's bytes to its parts, as far as there are verdicts. True once all are moved."""
        verdicts, parts = self.splitter.verdicts, piece.parts
        while verdicts and (piece.data or isinstance(verdicts[0][1], bytes)):
            role, length = verdicts.popleft()
            if isinstance(length, bytes):
                parts.append((role, length))
                if role is Role.CALL_BROKEN:
                    self._rewind(piece)
                    break
                if role is Role.CALL_END:
                    self._call = []
                    if not self._parallel:
                        return True
                continue
            part, piece.data = piece.data[:length], piece.data[length:]
            if length > len(part):
                verdicts.appendleft((role, length - len(part)))
            if role is Role.CALL:
                self._keep_call_text(piece, part)
            if piece.hidden:
                part = b""
            if parts and parts[-1][0] is role:
                part = parts.pop()[1] + part
            parts.append((role, part))
        return not piece.data

    def _keep_call_text(self, piece: Piece, data: bytes) -> None:
        call = self._call
        if call and call[-1].number == piece.number:
            call[-1].data += data
        elif data:
            again = Piece(piece.id, piece.scores, piece.number, data, piece.hidden, is_token=False)
            again.is_counted = piece.is_counted or any(role in _REASONING for role, _ in piece.parts)
            call.append(again)

    def _rewind(self, piece: Piece) -> None:
        """Queue a broken call's text again, right after this piece, with the rest of the piece's own."""
        self._keep_call_text(piece, piece.data)
        piece.data = b""
        for again in self._call:
            again.number = piece.number
        self._unsplit.popleft()
        self._unsplit.extendleft(reversed([piece, *self._call]))
        self._call = []

    def _match_stops(self, piece: Piece) -> bool:
        """True if the piece has a byte of reasoning or of its markers, and its token had none before."""
        stops, is_reasoning = self.stops, False
        for place, (role, data) in enumerate(piece.parts):
            if role is Role.ANSWER:
                stops.push(data, armed=piece.number > self._min_tokens)
            elif role is Role.CALL_START:
                stops.flush()
            elif role in _REASONING:
                is_reasoning = not piece.is_counted
            if stops.found is not None or (role is Role.CALL_END and not self._parallel):
                self.ended, self.last_number = True, piece.number
                del piece.parts[place + 1 :]
        piece.answer_end = stops.seen
        self._unreleased.append(piece)
        return is_reasoning

    def _release(self, events: list[Event]) -> None:
        unreleased, released = self._unreleased, self.stops.released
        while unreleased and unreleased[0].answer_end <= released:
            self._writer.write(unreleased.popleft(), events)
        while unreleased and self.stops.found is not None:
            piece = unreleased.popleft()
            _cut_answer(piece, piece.answer_end - released)
            self._writer.write(piece, events)


def _cut_answer(piece: Piece, excess: int) -> None:
    """Remove up to `excess` bytes of answer from the piece's end."""
    for place, (role, data) in reversed(list(enumerate(piece.parts))):
        if role is Role.ANSWER and excess > 0:
            piece.parts[place] = (role, data[: max(len(data) - excess, 0)])
            excess -= len(data)
