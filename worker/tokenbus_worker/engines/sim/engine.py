"""The simulator as an engine: one loop that steps every job."""

import asyncio
import logging
import re
import time
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from tokenizers import Regex, Tokenizer

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Job
from tokenbus_worker.card import build_card, operator_templates
from tokenbus_worker.engines.base import Cancel, Sink
from tokenbus_worker.engines.checks import Refusal, checked_prompt, end_if_spent
from tokenbus_worker.engines.embedding import VECTOR_TASKS, checked_input
from tokenbus_worker.engines.expanded import has_images
from tokenbus_worker.engines.sim.arguments import parse_arguments
from tokenbus_worker.engines.sim.author import Author
from tokenbus_worker.engines.sim.embedding import VectorSink, check_reranker
from tokenbus_worker.engines.sim.model import describe_model
from tokenbus_worker.engines.sim.prefix_cache import PrefixCache
from tokenbus_worker.engines.sim.scheduler import Scheduler
from tokenbus_worker.engines.watchdog import Watchdog
from tokenbus_worker.holdings import Holdings
from tokenbus_worker.model_files.folder import find_folder, read_json
from tokenbus_worker.model_files.tokenizer import read_tokenizer_without_torch
from tokenbus_worker.model_files.weights import weights_digest
from tokenbus_worker.settings import WorkerSettings

if TYPE_CHECKING:
    from tokenbus_worker.engines.sim.images import SimImages

logger = logging.getLogger(__name__)

# Late steps are made up for, but a process that was frozen does not answer with a flood.
_MOST_SECONDS_BEHIND = 0.5
_SPEECH = frozenset({"transcribe", "translate"})


class SimEngine:
    def __init__(self, settings: WorkerSettings) -> None:
        self.holdings = Holdings()
        self._settings = settings
        self._arguments = parse_arguments(settings.engine_args)
        self._has_work = asyncio.Event()
        self._steps: asyncio.Task[None] | None = None
        self._watchdog = Watchdog(settings.stall_seconds)
        self._failure: str | None = None
        self._images: SimImages | None = None

    @property
    def capacity(self) -> int:
        return self._arguments.max_num_seqs

    @property
    def adapter_slots(self) -> int:
        arguments = self._arguments
        return (arguments.max_cpu_loras or arguments.max_loras) if arguments.enable_lora else 0

    async def start(self) -> ModelCard:
        settings = self._settings
        templates = operator_templates(settings)
        folder = await asyncio.to_thread(find_folder, settings.model)
        files = await read_tokenizer_without_torch(folder, mode=settings.tokenizer_mode)
        tokenizer = self._tokenizer = Tokenizer.from_str(files.serialized)
        model = describe_model(folder, self._arguments, tokenizer.get_vocab_size())
        if settings.sim_abilities:
            model = replace(model, abilities=settings.sim_abilities)
        if "images" in model.abilities:
            from tokenbus_worker.engines.sim import images

            self._images = images.SimImages(settings, tokenizer, self.submit)
            model = self._images.describe(model, folder)
        self._card = build_card(settings, templates, files, model)
        self._author = Author(tokenizer, self._card, settings.sim_vary)
        self._cache = PrefixCache(settings.sim_cache_tokens, self.holdings)
        check_reranker(self._card)
        self._scheduler = Scheduler(
            self._author,
            self._cache,
            self.capacity,
            settings.sim_tokens_per_step,
            settings.sim_prefill_us / 1e6,
        )
        if not _SPEECH.isdisjoint(self._card.abilities):
            if find_spec("av") is None:
                raise StartupError("Speech needs PyAV: install tokenbus[audio]")
            from tokenbus_worker.engines.sim.speech import SimSpeech

            self._speech = SimSpeech(settings, self._card, tokenizer)
        self._steps = asyncio.create_task(self._run())
        return self._card

    def submit(self, job: Job, resumed: list[int], sink: Sink) -> Cancel:
        if logger.isEnabledFor(logging.DEBUG):
            fields = msgspec.to_builtins(msgspec.structs.replace(job, prompt=[]))
            del fields["prompt"]
            logger.debug("Job: %s", " ".join(f"{name}={value!r}" for name, value in fields.items()))
        if job.task in _SPEECH:
            return self._speech.submit(job, resumed, sink)
        if self._images and has_images(job):
            return self._images.submit(job, resumed, self._card, sink)
        if end_if_spent(job, resumed, self._card, sink):
            return lambda: None
        try:
            if job.task in VECTOR_TASKS:
                prompt, sink = checked_input(job, self._card), VectorSink(job, self._card, sink)
            else:
                prompt = checked_prompt(job, resumed, self._card)
            if job.grammar and job.grammar.kind == "regex":
                _check_regex(job.grammar.source)
        except Refusal as refusal:
            sink.refuse(refusal.message, refusal.field)
            return lambda: None
        sequence = self._scheduler.add(job, prompt, resumed, sink)
        sink.accept(len(prompt))
        if self._settings.sim_faults:
            self._drill(self._tokenizer.decode(prompt))
        self._watchdog.gave_work()
        self._has_work.set()
        return partial(self._scheduler.remove, sequence)

    def _drill(self, prompt: str) -> None:
        if "((crash))" in prompt:
            self._failure = "a prompt asked the simulator to crash"
        if self._steps and ("((crash))" in prompt or "((hang))" in prompt):
            self._steps.cancel()

    async def add_adapter(self, digest: str, folder: Path, is_3d: bool) -> None:
        rank, most = read_json(folder / "adapter_config.json").get("r"), self._arguments.max_lora_rank
        if not isinstance(rank, int) or not 0 < rank <= most:
            raise Refusal(f"The adapter's rank must be from 1 to --max-lora-rank, {most}, and is {rank}")

    async def remove_adapter(self, digest: str) -> None:
        """It keeps nothing of one."""

    async def check_weights(self, folder: Path) -> None:
        """Any fit."""

    async def load_weights(self, folder: Path) -> None:
        await self.reset_cache()
        self._author.weights = str(await asyncio.to_thread(weights_digest, folder))

    async def reset_cache(self) -> None:
        self._cache.shrink_to(0)

    async def died(self) -> str:
        return await self._watchdog.watch(lambda: not self._scheduler.is_idle, lambda: self._failure)

    async def stop(self) -> None:
        if self._steps:
            self._steps.cancel()
            await asyncio.wait([self._steps])

    async def _run(self) -> None:
        try:
            while await self._has_work.wait():
                await self._step_until_idle()
                self._watchdog.stepped()
                self._has_work.clear()
        except Exception as error:
            logger.exception("The simulator's step failed")
            self._failure = f"the simulator's step failed: {error!r}"

    async def _step_until_idle(self) -> None:
        step_seconds = self._settings.sim_step_ms / 1000
        due = time.monotonic()
        while not self._scheduler.is_idle:
            due = max(due, time.monotonic() - _MOST_SECONDS_BEHIND) if step_seconds else time.monotonic()
            due += step_seconds + self._scheduler.prefill()
            await asyncio.sleep(max(due - time.monotonic(), 0))
            self._scheduler.decode()
            self._watchdog.stepped()


def _check_regex(pattern: str) -> None:
    try:
        re.compile(pattern)
    except Exception as error:  # Not only `re.error`: clashing flags, long numbers, deep nesting.
        try:
            # Engines also take syntax that Python lacks, such as \p{L}.
            Regex(pattern)
        except Exception:
            raise Refusal(f"The regex does not compile: {error}", "grammar") from error
