"""One request's tokens as events. It keeps the ids, and renders them only when somebody reads."""

import time
from collections.abc import Callable

from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_frontend.generation.shelf import Shelf
from tokenbus_frontend.model import Model
from tokenbus_frontend.model.task import Task
from tokenbus_frontend.output.choice import ChoiceOutput
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.events import Event, Reasoning, Usage, unpacked_bytes
from tokenbus_frontend.request.memory import unlimited_claim
from tokenbus_frontend.tasks.generate import GENERATE
from tokenbus_protocol.job import Job, Scores

# A step is a millisecond or two of work. What a request holds is packed and counted once in each.
_PLAIN_TOKENS_PER_STEP = 512
_PROMPT_IDS_PER_TOKEN = 256
_PIECE_BYTES = 384
# What a choice may hold unread, unpacked and uncounted.
_LOOSE_TOKENS = 256
_LOOSE_SCORES = 8
# An order is behind from so many steps of unread scores, until one is left.
_MOST_UNREAD_STEPS = 6


class Generation:
    __slots__ = (
        "_close_ticket",
        "_hides_reasoning",
        "_is_scored",
        "_outputs",
        "_shelves",
        "_unread_scores",
        "_whole_usage",
        "claim",
        "held_bytes",
        "left_in_step",
        "model",
        "open_choices",
        "order",
        "prompts",
        "read_in_step",
        "repeats_prompt",
        "request",
        "searched_tokens",
        "seconds_per_token",
        "tickets",
        "tokens_per_step",
    )

    def __init__(
        self,
        request: GenerationRequest,
        model: Model,
        prompts: list[Prompt],
        close_ticket: Callable[[Ticket], None],
    ) -> None:
        self.request = request
        self.repeats_prompt = request.repeats_prompt
        self.model = model
        self.prompts = prompts
        task = request.task if isinstance(request.task, Task) else GENERATE
        jobs = task.jobs(request, model, prompts)
        self.order = Order(request.id, jobs)
        self.order.is_flex, self.order.priority = request.is_flex, request.priority
        if model.adapter:
            self.order.adapter, self.order.adapter_name = model.adapter, model.card.names[0]
        self.tickets = self.order.tickets
        self.open_choices = len(jobs)
        # What a beam search has tried. Its choices get their tokens only at the end.
        self.searched_tokens = 0
        # The mean time between the first choice's tokens, once it has ended with more than one.
        self.seconds_per_token: float | None = None
        # The request's memory. `held_bytes` is what its tickets and outputs held when they were last shelved.
        self.claim = unlimited_claim()
        self.held_bytes = 0
        self._is_scored, self._hides_reasoning = request.logprobs is not None, not request.include_reasoning
        weight = 2 + request.alternatives if self._is_scored else 1
        self.left_in_step = self.tokens_per_step = _PLAIN_TOKENS_PER_STEP // weight
        self.read_in_step: set[Ticket] = set()
        self._shelves: dict[Ticket, Shelf] = {}
        self._unread_scores = 0
        self._whole_usage: Usage | None = None
        self._close_ticket = close_ticket
        self._outputs = [
            task.output(choice, request, model, prompts[choice // request.n], job)
            for choice, job in enumerate(jobs)
        ]

    def read(self, ticket: Ticket) -> list[Event]:
        """The next events of a choice. There may be more: see `has_unread`."""
        output = self._outputs[ticket.choice]
        if output.done or ticket.report is None:
            return []
        events = [] if output.has_begun else self.begin(ticket)
        tokens = ticket.tokens
        start = position = output.completion_tokens
        if (count := len(tokens) - position) > self.tokens_per_step:
            count = self.tokens_per_step
        self.left_in_step -= count or 1
        if ticket.choice:
            self.read_in_step.add(ticket)
        scores = self._take_scores(ticket, count) if self._is_scored else None
        while count:
            output.feed(tokens[position], scores[position - start] if scores else None, events)
            position += 1
            count = 0 if output.done else count - 1
        if ticket.finish is not None and position == len(tokens) and not output.done:
            output.finish("stop" if ticket.finish == "stop" else "length", events)
        if output.done:
            self.open_choices -= 1
            self._close_ticket(ticket)
            if position > 1 and ticket.choice == 0 and self.order.first_token_at is not None:
                self.seconds_per_token = (time.monotonic() - self.order.first_token_at) / (position - 1)
        return list(map(_without_reasoning, events)) if self._hides_reasoning else events

    def begin(self, ticket: Ticket) -> list[Event]:
        """The events of the prompt. `read` begins with them, unless a thread has taken them here."""
        output, report = self._outputs[ticket.choice], ticket.report
        assert report is not None
        events: list[Event] = []
        output.has_begun = True
        output.begin(report, events)
        report.scores = report.ranks = None
        # A reply may repeat the prompt for each choice.
        self.left_in_step -= report.tokens // (1 if self.repeats_prompt else _PROMPT_IDS_PER_TOKEN)
        return events

    def is_about_to_begin(self, ticket: Ticket) -> bool:
        return ticket.report is not None and not self._outputs[ticket.choice].has_begun

    def is_worth_shelving(self, ticket: Ticket) -> bool:
        if ticket.scores:
            return len(ticket.scores) > _LOOSE_SCORES or ticket.finish is not None
        if len(ticket.tokens) <= _LOOSE_TOKENS:
            return False
        return (
            ticket not in self._shelves or len(ticket.tokens) - self._shelves[ticket].tokens > _LOOSE_TOKENS
        )

    def shelve(self, ticket: Ticket) -> None:
        """Pack what the choice holds, and count it anew."""
        if (shelf := self._shelves.get(ticket)) is None:
            shelf = self._shelves[ticket] = Shelf()
        output = self._outputs[ticket.choice]
        earlier = len(shelf.scores)
        if output.done:
            ticket.scores.clear()
            shelf.clear()
        size = shelf.put(ticket)
        self._count_unread(len(shelf.scores) - earlier)
        if isinstance(output, ChoiceOutput):
            scored = 0 if self.request.logprobs is None else 2 * unpacked_bytes(self.request.alternatives)
            size += output.held_tokens * (_PIECE_BYTES + scored)
        self.held_bytes += size - shelf.size
        shelf.size = size

    def end_step(self) -> set[Ticket]:
        """Returns the choices that were read in it."""
        read, self.read_in_step, self.left_in_step = self.read_in_step, set(), self.tokens_per_step
        # The first is always taken to be, which spares most tokens a step.
        read.add(self.tickets[0])
        for ticket in read:
            self.shelve(ticket)
        return read

    def _count_unread(self, more: int) -> None:
        """All keys' tokens share one connection, so a flood that cannot be rendered would delay theirs."""
        self._unread_scores += more
        steps = 1 if self.order.is_behind else _MOST_UNREAD_STEPS
        self.order.is_behind = self._unread_scores > steps * self.tokens_per_step

    def _take_scores(self, ticket: Ticket, count: int) -> list[Scores]:
        shelf = self._shelves.get(ticket)
        scores = shelf.take(count) if shelf and shelf.scores else []
        if scores:
            self._count_unread(-len(scores))
        lacking = count - len(scores)
        scores += ticket.scores[:lacking]
        del ticket.scores[:lacking]
        return scores

    def has_unread(self, ticket: Ticket) -> bool:
        output = self._outputs[ticket.choice]
        return not output.done and (
            output.completion_tokens < len(ticket.tokens) or ticket.finish is not None
        )

    @property
    def first_token_at(self) -> float | None:
        return self.order.first_token_at

    def job(self, choice: int) -> Job:
        return self.tickets[choice].job

    def prompt_token_ids(self, choice: int) -> list[int]:
        return self.prompts[choice // self.request.n].token_ids

    def prompt_tokens(self, choice: int) -> int:
        reported = self.tickets[choice].prompt_tokens
        return len(self.prompt_token_ids(choice)) if reported is None else reported

    def usage(self) -> Usage:
        if self._whole_usage is not None:
            return self._whole_usage
        usage = Usage()
        # A prompt counts once, by its first sample: the others find it in the cache because of that one.
        for ticket in self.tickets[:: self.request.n]:
            length = self.prompt_tokens(ticket.choice)
            usage.prompt_tokens += length
            if ticket.report is not None:
                usage.cached_tokens += min(ticket.report.cached_tokens, length)
        for output in self._outputs:
            usage.completion_tokens += output.completion_tokens
            usage.reasoning_tokens += output.reasoning_tokens
        if not self.open_choices:
            self._whole_usage = usage
        return usage

    def generated_tokens(self) -> int:
        """As `usage` counts them for a choice that has ended. For any other, all that came, read or not."""
        count = 0
        for ticket in self.tickets:
            output = self._outputs[ticket.choice]
            count += output.completion_tokens if output.done else len(ticket.tokens)
        return max(count, self.searched_tokens)

    def spent(self) -> Usage:
        """What workers did. If it was cut short: with the tokens not read, less the prompts not taken."""
        usage, n = self.usage(), self.request.n
        if self.open_choices:
            for first in range(0, len(self.tickets), n):
                if all(ticket.prompt_tokens is None for ticket in self.tickets[first : first + n]):
                    usage.prompt_tokens -= self.prompt_tokens(first)
            usage.completion_tokens = self.generated_tokens()
            for output, ticket in zip(self._outputs, self.tickets, strict=True):
                if isinstance(output, ChoiceOutput) and not output.done:
                    usage.reasoning_tokens += output.reasoning_among(ticket.tokens)
        return usage


def _without_reasoning(event: Event) -> Event:
    """A bare event keeps the tokens, so that ids and running counts still add up."""
    return Event(event.choice, "", event.token_ids, event.logprobs) if type(event) is Reasoning else event
