"""Models that generate text."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import JOB_OPTIONS, Job
from tokenbus_worker.card import LoadedModel
from tokenbus_worker.engines.base import Sink
from tokenbus_worker.engines.expanded import check_image_count, expanded_job, has_images
from tokenbus_worker.engines.reporting import reporting
from tokenbus_worker.engines.vllm.generation import generate
from tokenbus_worker.engines.vllm.images import ImageProcessor, with_images
from tokenbus_worker.engines.vllm.resuming import install_forcing
from tokenbus_worker.engines.vllm.runner_repairs import apply_repairs, install_repairs, scores_listed_tokens
from tokenbus_worker.engines.vllm.tasks.base import Task
from tokenbus_worker.engines.vllm.warm_up import warm_up
from tokenbus_worker.settings import WorkerSettings

logger = logging.getLogger(__name__)


class TextGeneration(Task):
    reports_cache = True

    def __init__(self, settings: WorkerSettings, vllm_config: Any) -> None:
        super().__init__(settings, vllm_config)
        self._has_own_processors = bool(vllm_config.model_config.logits_processors)
        self._resuming = install_forcing(vllm_config)
        self._images: ImageProcessor | None = None
        install_repairs(vllm_config)
        lacking = () if scores_listed_tokens(vllm_config) else ("logprob_token_ids",)
        self._job_options = tuple(option for option in JOB_OPTIONS if option not in lacking)

    def describe(self, llm: Any, model: LoadedModel) -> LoadedModel:
        model = replace(model, job_options=self._job_options)
        try:
            seeing = with_images(llm, model, self.settings)
            self._images = ImageProcessor(llm, self.settings) if seeing.max_images else None
        except Exception as error:  # It runs each model's own code, which must not cost the model its chat.
            logger.warning("This model will not read images, since setting that up failed: %r", error)
            return model
        return seeing

    async def warm_up(self, llm: Any, card: ModelCard) -> ModelCard:
        await apply_repairs(llm, self._has_own_processors)
        await warm_up(llm, card)
        return card

    async def run(
        self,
        llm: Any,
        card: ModelCard,
        job: Job,
        resumed: list[int],
        sink: Sink,
        on_queued: Callable[[], None],
    ) -> None:
        replay, adapter = self._resuming.must_replay(job), self.adapters[job.adapter] if job.adapter else None
        run = partial(generate, llm, card, replay=replay, on_queued=on_queued, adapter=adapter)
        if self._images is None or not has_images(job):
            await run(job, resumed, sink)
            return
        with reporting(sink, lambda: llm.errored):
            check_image_count(job, card)
            media = await self._images.process(job)
            whole = expanded_job(job, list(media["prompt_token_ids"]), resumed, card, sink)
            if whole is not None:
                await run(whole, resumed, sink, media=media)
