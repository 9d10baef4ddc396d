"""The fold of an event stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tokenbus_frontend.request.events import (
    CallArguments,
    CallBroken,
    CallEnd,
    CallStart,
    Echo,
    Event,
    Finish,
    Reasoning,
    Text,
    TokenLogprob,
)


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
    def logprobs(self) -> list[TokenLogprob] | None:
        if self.finish.logprobs is None:
            return None
        return [entry for event in self.events for entry in event.logprobs or ()]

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

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            self.choices[event.choice].events.append(event)
