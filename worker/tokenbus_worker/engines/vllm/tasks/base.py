"""The part of the engine that differs between kinds of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job
from tokenbus_worker.card import LoadedModel
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.settings import WorkerSettings


class Task(ABC):
    """Made before the engine starts, so it may change vLLM's configuration."""

    # Whether frontends should learn what the prefix cache holds.
    reports_cache = False

    def __init__(self, settings: WorkerSettings, vllm_config: Any) -> None:
        self.settings = settings
        # vLLM's `LoRARequest`s, by digest.
        self.adapters: dict[str, Any] = {}

    @abstractmethod
    def describe(self, llm: Any, model: LoadedModel) -> LoadedModel:
        """Add what the card says of this task."""

    @abstractmethod
    async def warm_up(self, llm: Any, card: ModelCard) -> ModelCard:
        """The card, less what the model turned out not to do."""

    @abstractmethod
    async def run(
        self,
        llm: Any,
        card: ModelCard,
        job: Job,
        resumed: list[int],
        sink: Sink,
        on_queued: Callable[[], None],
    ) -> None:
        """Report to `sink` until the job ends or this is cancelled. Call `on_queued` when vLLM gets work."""
