"""One request's tokens as events. It keeps the ids, and renders them only when somebody reads."""

import time
from collections.abc import Callable

from tokenbus_frontend.fleet.order import Order, Ticket
from tokenbus_frontend.model import Model
from tokenbus_frontend.model.task import Task
from tokenbus_frontend.output.choice import ChoiceOutput
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.events import Event, Reasoning, Usage
from tokenbus_frontend.tasks.generate import GENERATE
from tokenbus_protocol.job import Job

# Bounds the size of one write, and how long a reader that catches up holds the event loop.
_TOKENS_PER_READ = 256


class Generation:
    __slots__ = (
        "_close_ticket",
        "_outputs",
        "model",
        "open_choices",
        "order",
        "prompts",
        "request",
        "seconds_per_token",
        "tickets",
    )

    def __init__(
        self,
        request: GenerationRequest,
        model: Model,
        prompts: list[Prompt],
        close_ticket: Callable[[Ticket], None],
    ) -> None:
        self.request = request
        self.model = model
        self.prompts = prompts
        task = request.task if isinstance(request.task, Task) else GENERATE
        jobs = task.jobs(request, model, prompts)
        self.order = Order(request.id, jobs)
        self.tickets = self.order.tickets
        self.open_choices = len(jobs)
        # The mean time between the first choice's tokens, once it has ended with more than one.
        self.seconds_per_token: float | None = None
        self._close_ticket = close_ticket
        self._outputs = [
            task.output(choice, request, model, prompts[choice // request.n], job)
            for choice, job in enumerate(jobs)
        ]

    def read(self, ticket: Ticket) -> list[Event]:
        """The next events of a choice. There may be more: see `has_unread`."""
        events: list[Event] = []
        output = self._outputs[ticket.choice]
        if output.done or ticket.report is None:
            return events
        if not output.has_begun:
            output.has_begun = True
            output.begin(ticket.report, events)
        tokens, scores = ticket.tokens, ticket.scores
        position = output.completion_tokens
        end = len(tokens)
        if end - position > _TOKENS_PER_READ:
            end = position + _TOKENS_PER_READ
        while position < end and not output.done:
            output.feed(tokens[position], scores[position] if scores else None, events)
            position += 1
        if ticket.finish is not None and position == len(tokens) and not output.done:
            output.finish("stop" if ticket.finish == "stop" else "length", events)
        if output.done:
            self.open_choices -= 1
            self._close_ticket(ticket)
            if position > 1 and ticket.choice == 0 and self.order.first_token_at is not None:
                self.seconds_per_token = (time.monotonic() - self.order.first_token_at) / (position - 1)
        return events if self.request.include_reasoning else list(map(_without_reasoning, events))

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
        return usage

    def generated_tokens(self) -> int:
        """As `usage` counts them for a choice that has ended. For any other, all that came, read or not."""
        pairs = zip(self._outputs, self.tickets, strict=True)
        return sum([each.completion_tokens if each.done else len(ticket.tokens) for each, ticket in pairs])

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
