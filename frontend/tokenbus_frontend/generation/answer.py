"""The fold of an event stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from sys import getsizeof

from msgspec.structs import replace

from tokenbus_frontend.generation.shelf import POINTER_BYTES
from tokenbus_frontend.prompt.shared_ids import shared
from tokenbus_frontend.request.events import (
    CallArguments,
    CallBroken,
    CallEnd,
    CallStart,
    Echo,
    Event,
    Finish,
    Logprobs,
    PackedLogprobs,
    Reasoning,
    Text,
)

_JOINABLE = (Text, Reasoning, CallArguments, Event)
# Joining copies the text, so a run that is this long is followed by a new one.
_LONGEST_RUN = 16 * 1024
_EVENT_BYTES = 320


@dataclass
class Block:
    """A run of reasoning, a run of answer text, or one tool call."""

    # The `Reasoning`, `Text` or `CallStart` that opened it.
    first: Event
    events: list[Event] = field(default_factory=list)

    @property
    def text(self) -> str:
        """For a call, its arguments."""
        return "".join([event.text for event in self.events])

    @property
    def is_whole_call(self) -> bool:
        return isinstance(self.events[-1], CallEnd)

    def goes_on_with(self, event: Event) -> bool:
        if isinstance(self.first, CallStart):
            return isinstance(event, CallArguments | CallEnd)
        return type(event) is type(self.first)


class ChoiceAnswer:
    """Everything that one choice has produced."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.events: list[Event] = []
        self._packed = 0

    def pack(self) -> int:
        """Join the new deltas that are of a kind, and pack their logprobs. Returns the bytes added."""
        events, loose = self.events, self.events[self._packed :]
        del events[self._packed :]
        first = max(self._packed - 1, 0)
        before = sum(map(_size_of, events[first:]))
        for kind, group in groupby(loose, type):
            for run in [list(group)] if kind in _JOINABLE else [[event] for event in group]:
                last = events[-1] if events and kind in _JOINABLE else None
                if last is None or type(last) is not kind or len(last.text) > _LONGEST_RUN:
                    packed = None if run[0].logprobs is None else PackedLogprobs()
                    events.append(last := replace(run[0], text="", token_ids=[], logprobs=packed))
                _join(last, run)
        self._packed = len(events)
        return sum(map(_size_of, events[first:])) - before

    @property
    def echo(self) -> str:
        return self._joined(Echo)

    @property
    def text(self) -> str:
        return self._joined(Text)

    @property
    def reasoning(self) -> str:
        return self._joined(Reasoning)

    @property
    def blocks(self) -> list[Block]:
        """The output in order, for APIs that list it so. Broken calls are left out."""
        blocks: list[Block] = []
        for event in self.events:
            if isinstance(event, CallBroken):
                blocks.pop()
            elif blocks and blocks[-1].goes_on_with(event):
                blocks[-1].events.append(event)
            elif isinstance(event, Reasoning | Text | CallStart):
                blocks.append(Block(event, [event]))
        return blocks

    @property
    def token_ids(self) -> list[int]:
        return [token for event in self.events for token in event.token_ids]

    @property
    def logprobs(self) -> Logprobs | None:
        return None if self.finish.logprobs is None else logprobs_of(self.events)

    @property
    def generated_logprobs(self) -> Logprobs:
        return logprobs_of([event for event in self.events if type(event) is not Echo])

    @property
    def finish(self) -> Finish:
        last = self.events[-1]
        assert isinstance(last, Finish), "the choice is still open"
        return last

    def _joined(self, kind: type[Event]) -> str:
        return "".join([event.text for event in self.events if type(event) is kind])


class Answer:
    def __init__(self, choices: int) -> None:
        self.choices = [ChoiceAnswer(index) for index in range(choices)]
        # The bytes of what is packed. An answer of a few hundred tokens has none.
        self.size = 0

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            self.choices[event.choice].events.append(event)

    def pack(self, choice: int) -> None:
        self.size += self.choices[choice].pack()


def logprobs_of(events: list[Event]) -> Logprobs:
    """Packed, if any of them are."""
    is_packed = PackedLogprobs in {type(event.logprobs) for event in events}
    joined: Logprobs = PackedLogprobs() if is_packed else []
    for event in events:
        joined.extend(event.logprobs or ())
    return joined


def _join(target: Event, run: list[Event]) -> None:
    target.text += "".join([event.text for event in run])
    target.token_ids += shared([token for event in run for token in event.token_ids])
    if target.logprobs is not None:
        target.logprobs.extend(logprobs_of(run))


def _size_of(event: Event) -> int:
    size = _EVENT_BYTES + getsizeof(event.text) + POINTER_BYTES * len(event.token_ids)
    for entries in (event.logprobs, event.prompt_logprobs if isinstance(event, Echo) else None):
        size += entries.size if isinstance(entries, PackedLogprobs) else 0
    return size
