"""vLLM's `AsyncLLM` as an engine: its start, its death and its end."""

import asyncio
import logging
import os
import sysconfig
from pathlib import Path
from typing import Any

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Job
from tokenbus_protocol.process.reaper import Reaper
from tokenbus_worker.card import build_card, operator_templates
from tokenbus_worker.engines.base import Cancel, Sink
from tokenbus_worker.engines.vllm import reloading
from tokenbus_worker.engines.vllm.arguments import engine_arguments, engine_config
from tokenbus_worker.engines.vllm.kv_events import KvEvents
from tokenbus_worker.engines.vllm.model import describe_model, fallback_templates
from tokenbus_worker.engines.vllm.steps import busy_ranks, step_listener
from tokenbus_worker.engines.vllm.tasks.choice import task_for
from tokenbus_worker.engines.watchdog import Watchdog
from tokenbus_worker.holdings import Holdings
from tokenbus_worker.model_files.folder import find_folder
from tokenbus_worker.model_files.tokenizer import read_tokenizer
from tokenbus_worker.model_files.weights import tensor_shapes
from tokenbus_worker.settings import WorkerSettings

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class VllmEngine:
    def __init__(self, settings: WorkerSettings) -> None:
        self.holdings = Holdings()
        self._settings = settings
        self._kv_events = KvEvents(self.holdings)
        self._llm: Any = None
        self._reaper: Reaper | None = None
        self._is_stopped = False
        self._has_failed = False
        # Of its first checkpoint's tensors.
        self._shapes: dict[str, list[int]] = {}
        self._torn_by: Exception | None = None
        self._watchdog = Watchdog(settings.stall_seconds)
        self._jobs: set[asyncio.Task[None]] = set()

    @property
    def capacity(self) -> int:
        config = self._llm.vllm_config
        running = config.scheduler_config.max_num_seqs * config.parallel_config.data_parallel_size
        return int(min(running, config.scheduler_config.max_num_queued_reqs or running))

    @property
    def adapter_slots(self) -> int:
        config = self._llm.vllm_config.lora_config
        return int(config.max_cpu_loras) if config and "generate" in self._card.abilities else 0

    async def start(self) -> ModelCard:
        templates = operator_templates(self._settings)
        _put_own_programs_on_path()
        self._reaper = Reaper()
        # In a thread, so that signals and health checks are answered during the minutes it can take.
        loading = asyncio.create_task(asyncio.to_thread(self._load, templates))
        try:
            while not loading.done():
                await asyncio.wait([loading], timeout=_POLL_SECONDS)
                if self._reaper:
                    self._reaper.adopt_new_children()
            self._card = loading.result()
            self._kv_events.start()
            logger.info("Warming up")
            self._card = await self._task.warm_up(self._llm, self._card)
        except BaseException:
            loading.cancel()
            await self.stop()
            raise
        return self._card

    def _load(self, templates: dict[str, str]) -> ModelCard:
        try:
            arguments = engine_arguments(self._settings)
            from vllm.v1.engine.async_llm import AsyncLLM

            vllm_config = engine_config(arguments)
            model, scheduler = vllm_config.model_config, vllm_config.scheduler_config
            if 0 in (scheduler.max_num_queued_reqs, scheduler.max_num_queued_tokens):
                raise StartupError("--max-num-queued-reqs and --max-num-queued-tokens must be at least 1")
            self._task = task_for(self._settings, vllm_config)
            folder = find_folder(model.tokenizer, model.tokenizer_revision)
            tokenizer = read_tokenizer(folder, model.trust_remote_code, arguments.tokenizer_mode)
            if not (templates or tokenizer.chat_templates):
                templates = fallback_templates(model)
            if self._is_stopped:
                raise StartupError("Stopped while starting")
            if self._task.reports_cache:
                self._kv_events.configure(vllm_config)
            if self._reaper and self._kv_events.folder:
                self._reaper.adopt_folder(self._kv_events.folder)
            self._llm = AsyncLLM.from_vllm_config(
                vllm_config,
                enable_log_requests=arguments.enable_log_requests,
                aggregate_engine_logging=arguments.aggregate_engine_logging,
                disable_log_stats=arguments.disable_log_stats,
                stat_loggers=[step_listener(self._watchdog.stepped, self._watchdog.rank_stepped)],
            )
        except StartupError:
            raise
        except Exception as error:
            logger.debug("vLLM could not start", exc_info=True)
            raise StartupError(f"vLLM could not start: {type(error).__name__}: {error}") from error
        # Only now is the context length final: vLLM may have fitted it to the memory.
        loaded = self._task.describe(self._llm, describe_model(self._llm.vllm_config))
        return build_card(self._settings, templates, tokenizer, loaded)

    def submit(self, job: Job, resumed: list[int], sink: Sink) -> Cancel:
        task = asyncio.create_task(
            self._task.run(self._llm, self._card, job, list(resumed), sink, self._watchdog.gave_work)
        )
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)

        def cancel() -> None:
            # A second cancel would interrupt the abort that the first one began.
            if not task.cancelling():
                task.cancel()

        return cancel

    async def add_adapter(self, digest: str, folder: Path, is_3d: bool) -> None:
        self._task.adapters[digest] = await reloading.checked_adapter(self._llm, digest, folder, is_3d)

    async def remove_adapter(self, digest: str) -> None:
        await self._llm.remove_lora(self._task.adapters.pop(digest).lora_int_id)

    async def check_weights(self, folder: Path) -> None:
        model, load = self._llm.vllm_config.model_config, self._llm.vllm_config.load_config
        first = await asyncio.to_thread(find_folder, model.model, model.revision, load.download_dir)
        self._shapes = self._shapes or await asyncio.to_thread(tensor_shapes, first)
        reloading.check_fit(await asyncio.to_thread(tensor_shapes, folder), self._shapes)

    async def load_weights(self, folder: Path) -> None:
        # First, since it can fail, and nothing may be left of what the earlier weights computed.
        await self.reset_cache()
        try:
            await reloading.reload_weights(self._llm, folder)
        except Exception as error:
            # vLLM cannot reload after a failure, not even the earlier weights. So it never goes back to work.
            self._torn_by = error
            await asyncio.Event().wait()

    async def reset_cache(self) -> None:
        await reloading.reset_cache(self._llm)

    async def died(self) -> str:
        # vLLM's own count leaves out jobs whose grammar is still being checked in this process.
        holds_jobs = self._llm.output_processor.has_unfinished_requests
        cause = await self._watchdog.watch(holds_jobs, self._failure, lambda: busy_ranks(self._llm))
        self._has_failed = True
        return cause

    def _failure(self) -> str | None:
        if self._llm.errored and not self._is_stopped:
            return "vLLM's engine process ended; its log has the cause"
        return f"a reload failed half-way: {self._torn_by}" if self._torn_by else None

    async def stop(self) -> None:
        self._is_stopped = True
        self._kv_events.stop()
        for task in self._jobs:
            task.cancel()
        if self._jobs:
            await asyncio.wait(self._jobs, timeout=1)
        reaper, self._reaper = self._reaper, None
        if reaper is None:
            return
        try:
            if self._has_failed:
                # vLLM would ask a stuck process to end, and wait for it.
                await asyncio.to_thread(reaper.reap)
            if self._llm is not None:
                self._llm.shutdown()
        finally:
            await asyncio.to_thread(reaper.reap)


def _put_own_programs_on_path() -> None:
    """As activating the environment would. Without its `ninja` on PATH, vLLM does without FlashInfer."""
    own, path = sysconfig.get_path("scripts"), os.get_exec_path()
    if own not in path:
        os.environ["PATH"] = os.pathsep.join([own, *path])
