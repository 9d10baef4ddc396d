"""The one interface between the bus service and an engine."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, Protocol

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job, PromptReport, Scores
from tokenbus_worker.holdings import Holdings

Cancel = Callable[[], None]


class Sink(Protocol):
    """Where an engine reports on one job, from the event loop. Calls after the job's end are ignored.

    The order is `accept`, then `emit` until one call has `finish`. `refuse` or `fail` ends the job early.
    """

    def accept(self, prompt_tokens: int) -> None:
        """The job is valid and queued. `prompt_tokens` leaves out resumed tokens."""

    def emit(
        self,
        tokens: list[int],
        scores: list[Scores] | None = None,
        finish: Literal["stop", "length"] | None = None,
        prompt: PromptReport | None = None,
    ) -> None:
        """New tokens, EOS included. The first call has `prompt`; `finish` comes with the last token."""

    def busy(self) -> None:
        """The engine has no room. This cancels the job, unless its answer has begun: then it waits."""

    def refuse(self, message: str, field: str | None = None) -> None:
        """The request is at fault, and would be on any worker. `field` is in `Job`'s spelling."""

    def fail(self, message: str) -> None:
        """The engine could not finish this job, but lives on."""


class Engine(Protocol):
    # What its prefix cache holds. If it stays empty, the worker is chosen by load alone.
    holdings: Holdings

    @property
    def capacity(self) -> int:
        """How many jobs it runs at once. Known after `start`."""

    @property
    def adapter_slots(self) -> int:
        """How many adapters fit in its memory, 0 if it takes none. Known after `start`."""

    async def start(self) -> ModelCard:
        """Load the model and warm up. Raises `StartupError` for what the operator can mend."""

    def submit(self, job: Job, resumed: list[int], sink: Sink) -> Cancel:
        """Begin a job without blocking.

        `resumed` is the part of the answer that the client already has. The engine goes on as if it had
        generated those tokens itself, and emits only what follows them.
        """

    async def add_adapter(self, digest: str, folder: Path, is_3d: bool) -> None:
        """Jobs may name it from then on. If this raises, the engine is as it was."""

    async def remove_adapter(self, digest: str) -> None:
        """No job uses it."""

    async def check_weights(self, folder: Path) -> None:
        """Raises if they do not fit the model."""

    async def load_weights(self, folder: Path) -> None:
        """It holds no jobs. If this raises, nothing has changed."""

    async def reset_cache(self) -> None: ...

    async def died(self) -> str:
        """Wait until the engine is dead or has stalled, and say why. Its open jobs are left unreported."""

    async def stop(self) -> None:
        """Release the devices and end every child process."""
