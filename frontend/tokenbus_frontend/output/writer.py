"""Turns tokens whose every byte has a role into events."""

from codecs import utf_8_decode

from tokenbus_frontend.output.piece import Piece, Role
from tokenbus_frontend.output.vocabulary import Vocabulary
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.events import (
    Alternative,
    CallArguments,
    CallBroken,
    CallEnd,
    CallStart,
    Event,
    Finish,
    FinishReason,
    Reasoning,
    Text,
    TokenLogprob,
)
from tokenbus_protocol.job import LOGPROB_FLOOR, Scores

EVENT_OF_ROLE: dict[Role, type[Text | Reasoning]] = {Role.ANSWER: Text, Role.REASONING: Reasoning}


class EventWriter:
    __slots__ = (
        "_call",
        "_entries",
        "_has_whole_call",
        "_unfinished",
        "covers_all",
        "ids",
        "index",
        "offset",
        "request",
        "scored",
        "vocabulary",
    )

    def __init__(self, index: int, request: GenerationRequest, vocabulary: Vocabulary) -> None:
        self.index = index
        self.request = request
        self.vocabulary = vocabulary
        self.scored = request.logprobs is not None
        self.covers_all = self.scored and request.logprobs_cover == "all"
        # Characters of the choice's text so far. Only logprobs need it.
        self.offset = 0
        # Tokens that have given no text, and so wait for the next event.
        self.ids: list[int] = []
        self._entries: list[TokenLogprob] = []
        self._unfinished = b""
        # The index of the latest call.
        self._call = -1
        self._has_whole_call = False

    @property
    def idle(self) -> bool:
        return not (self.ids or self._unfinished)

    def entry(self, token: int, raw: bytes, scores: Scores | None, offset: int) -> TokenLogprob:
        if scores is None:
            return TokenLogprob(token, raw, None, [], offset)
        ids = scores.top_ids
        top = list(map(Alternative, ids, map(self.vocabulary.raw, ids), scores.top_logprobs)) if ids else []
        return TokenLogprob(token, raw, max(scores.logprob, LOGPROB_FLOOR), top, offset)

    def plain_entries(self, token: int, text: str, scores: Scores | None, kind: type) -> list[TokenLogprob]:
        """The entries of an event that is one whole token."""
        offset = self.offset
        if kind is Text:
            self.offset += len(text)
        elif not self.covers_all:
            return []
        return [self.entry(token, text.encode(), scores, offset)]

    def write(self, piece: Piece, events: list[Event]) -> None:
        if piece.is_token:
            self.ids.append(piece.id)
            if self.covers_all:
                raw = self.vocabulary.raw(piece.id)
                self._entries.append(self.entry(piece.id, raw, piece.scores, self.offset))
        for role, data in piece.parts:
            if role is Role.ANSWER:
                if data and self.scored and not self.covers_all:
                    self._entries.append(self.entry(piece.id, data, piece.scores, self.offset))
                if text := self._decode(data):
                    events.append(Text(self.index, text, *self._take_tokens()))
                    self.offset += len(text)
            elif role is Role.REASONING:
                if text := self._decode(data):
                    events.append(Reasoning(self.index, text, *self._take_tokens()))
            else:
                self._write_call(role, data, events)

    def finish(self, reason: FinishReason, stop: str | int | None, events: list[Event]) -> None:
        if reason == "stop" and self._has_whole_call:
            reason = "tool_calls"
        events.append(Finish(self.index, "", *self._take_tokens(), reason, stop))

    def _write_call(self, role: Role, data: bytes, events: list[Event]) -> None:
        if role is Role.CALL_ARGUMENTS:
            if text := self._decode(data):
                events.append(CallArguments(self.index, text, *self._take_tokens(), self._call))
        elif role is Role.CALL_START:
            self._call += 1
            events.append(CallStart(self.index, "", *self._take_tokens(), self._call, data.decode()))
        elif role is Role.CALL_END:
            self._has_whole_call = True
            events.append(CallEnd(self.index, "", *self._take_tokens(), self._call))
        elif role is Role.CALL_BROKEN:
            events.append(CallBroken(self.index, "", *self._take_tokens(), self._call))

    def _decode(self, data: bytes) -> str:
        data = self._unfinished + data
        text, used = utf_8_decode(data, "replace", False)
        self._unfinished = data[used:]
        return text

    def _take_tokens(self) -> tuple[list[int], list[TokenLogprob] | None]:
        taken = self.ids, self._entries if self.scored else None
        self.ids, self._entries = [], []
        return taken
