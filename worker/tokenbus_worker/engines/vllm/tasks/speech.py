"""Models that transcribe speech, whether or not they also generate text."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import msgspec

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Job
from tokenbus_worker.card import LoadedModel
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.engines.reporting import reporting
from tokenbus_worker.engines.vllm.tasks.base import Task
from tokenbus_worker.engines.vllm.tasks.text import TextGeneration
from tokenbus_worker.settings import WorkerSettings

if TYPE_CHECKING:
    from tokenbus_worker.engines.vllm.speech_model import SpeechModel

logger = logging.getLogger(__name__)


def serves_speech(model_config: Any) -> bool:
    if not _model_info(model_config).supports_transcription:
        return False
    limits = model_config.multimodal_config
    if limits is None or not limits.get_limit_per_prompt("audio"):
        obstacle = "vLLM's options turn audio off"
    elif find_spec("av") is None:
        obstacle = "PyAV is missing: install tokenbus[audio]"
    else:
        return True
    if _only_transcribes(model_config):
        raise StartupError(f"This model only transcribes, and {obstacle}")
    logger.warning("This model will not transcribe, since %s", obstacle)
    return False


def _only_transcribes(model_config: Any) -> bool:
    return bool(_model_info(model_config).supports_transcription_only)


def _model_info(model_config: Any) -> Any:
    """The registry's own shortcuts, such as `is_transcription_model`, are gone in vLLM 0.35."""
    return model_config.registry.inspect_model_cls(model_config.architectures, model_config)[0]


class SpeechToText(Task):
    """Its imports are late because they need PyAV, which other models do without."""

    def __init__(self, settings: WorkerSettings, vllm_config: Any) -> None:
        super().__init__(settings, vllm_config)
        chats = not _only_transcribes(vllm_config.model_config)
        self._text = TextGeneration(settings, vllm_config) if chats else None
        self._model: SpeechModel | None = None
        self.reports_cache = chats

    def describe(self, llm: Any, model: LoadedModel) -> LoadedModel:
        """Speech goes on the card only after a trial."""
        return self._text.describe(llm, model) if self._text else replace(model, abilities=())

    async def warm_up(self, llm: Any, card: ModelCard) -> ModelCard:
        if self._text:
            card = await self._text.warm_up(llm, card)
        try:
            self._model = await _tried_model(llm, card)
        except Exception as error:  # It runs each model's own code, which must not cost the model its chat.
            if self._text is None or llm.errored:
                raise StartupError(f"vLLM loaded the model but could not run it: {error!r}") from error
            logger.warning("This model will not transcribe, since a trial failed: %r", error)
            return card
        abilities, options = [*card.abilities, *self._model.abilities], {*card.job_options, "timed"}
        return msgspec.structs.replace(card, abilities=abilities, job_options=sorted(options))

    async def run(
        self,
        llm: Any,
        card: ModelCard,
        job: Job,
        resumed: list[int],
        sink: Sink,
        on_queued: Callable[[], None],
    ) -> None:
        if self._text and job.task in ("generate", "images"):
            await self._text.run(llm, card, job, resumed, sink, on_queued)
            return
        with reporting(sink, lambda: llm.errored):
            if self._model is None or job.task not in self._model.abilities:
                raise Refusal(f"This worker cannot {job.task}", "model")
            from tokenbus_worker.engines.speech.transcription import Transcription
            from tokenbus_worker.engines.vllm.recognizer import VllmRecognizer

            recognizer = VllmRecognizer(llm, self._model, card, job, on_queued)
            eos = card.eos_token_ids[0]
            await Transcription(job, recognizer, eos, self.settings.max_audio_seconds).run(resumed, sink)


async def _tried_model(llm: Any, card: ModelCard) -> "SpeechModel":
    from tokenbus_worker.engines.vllm.recognizer import VllmRecognizer
    from tokenbus_worker.engines.vllm.speech_model import SpeechModel

    # In a thread, since it may load the model's processor.
    model = await asyncio.to_thread(SpeechModel, llm)
    job = Job(prompt=[], task="transcribe", max_tokens=2, temperature=0, language="en")
    await VllmRecognizer(llm, model, card, job, lambda: None).warm_up()
    return model
