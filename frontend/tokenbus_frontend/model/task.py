"""What a task provides: prompts, jobs for them, and a reader of each job's results."""

from typing import TYPE_CHECKING, Protocol

from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest, TaskOptions
from tokenbus_frontend.request.events import Event, FinishReason
from tokenbus_protocol.job import Job, PromptReport, Scores

if TYPE_CHECKING:
    from tokenbus_frontend.model import Model


class Output(Protocol):
    """Turns one job's results into events: `begin`, `feed` for each token, then `finish`, until `done`."""

    has_begun: bool
    done: bool
    completion_tokens: int
    reasoning_tokens: int

    def begin(self, report: PromptReport, events: list[Event]) -> None: ...

    def feed(self, token: int, scores: Scores | None, events: list[Event]) -> None: ...

    def finish(self, reason: FinishReason, events: list[Event]) -> None: ...


class Task(TaskOptions, frozen=True):
    """Its fields are the request's options that only this task has."""

    @property
    def ability(self) -> str:
        """What the model's card must list."""
        raise NotImplementedError

    def prompts(self, request: GenerationRequest, model: "Model") -> list[Prompt]:
        """May run in a thread."""
        raise NotImplementedError

    def jobs(self, request: GenerationRequest, model: "Model", prompts: list[Prompt]) -> list[Job]:
        """One for each choice."""
        raise NotImplementedError

    def output(
        self, choice: int, request: GenerationRequest, model: "Model", prompt: Prompt, job: Job
    ) -> Output:
        raise NotImplementedError
