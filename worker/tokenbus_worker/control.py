"""Carries out directives, and tells frontends how the worker stands."""

import asyncio
import logging
import shutil
import time
from collections.abc import Callable, Coroutine

import msgspec
from msgspec.structs import replace

from tokenbus_protocol.directive import Directive, Weights
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.messages import Direct, Fault, Standing
from tokenbus_protocol.rules import TICK_SECONDS, Send
from tokenbus_protocol.subjects import Subjects
from tokenbus_worker.desk import Desk
from tokenbus_worker.engines.base import Engine
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.model_files.folder import fetch_folder
from tokenbus_worker.model_files.weights import weights_digest

logger = logging.getLogger(__name__)

MOST_ADAPTERS = 1024
# An adapter that was replaced or unloaded stays this long after its last job, for answers that fail over.
_GRACE_SECONDS = 60.0
_RETRY_SECONDS = 10.0
# A request's next job follows its last one sooner than this.
_QUIET_SECONDS = 0.3
_LONGEST_CAUSE = 500


class Control:
    def __init__(self, engine: Engine, desk: Desk, subjects: Subjects, send: Send) -> None:
        self._engine = engine
        self._desk = desk
        self._subjects = subjects
        self._send = send
        self._applied: dict[tuple[str, str], Directive] = {}
        # By stamp. Each is tried once at a time, and not again soon after a failure.
        self._busy_with: set[int] = set()
        self._failures: dict[int, str] = {}
        self._pause_stamp = 0
        self._engine_lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_reloading = False
        self._is_about_to_publish = False
        self._sweep_at = 0.0
        desk.adapters.slots = engine.adapter_slots

    async def load_own(self, adapters: list[Directive], served: list[str]) -> None:
        for directive in adapters:
            try:
                if directive.name in served or directive.key in self._applied:
                    raise Refusal("its name is taken")
                self._applied[directive.key] = await self._load_adapter(directive)
            except Exception as error:
                raise StartupError(f"--lora-modules {directive.name}: {error}") from error
        self._desk.identity = replace(self._desk.identity, standing=len(adapters))

    def receive(self, message: Direct) -> None:
        for directive in message.directives:
            if self._is_news(directive) and directive.stamp not in self._busy_with:
                self._busy_with.add(directive.stamp)
                self._spawn(self._carry_out(directive))
        if message.known != self._desk.identity.standing:
            self._send(self._subjects.frontend(message.frontend), self._standing())

    def tick(self) -> None:
        if (
            self._desk.adapters.copies
            and not self._engine_lock.locked()
            and time.monotonic() >= self._sweep_at
        ):
            self._sweep_at = time.monotonic() + 1
            self._spawn(self._sweep())

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _carry_out(self, directive: Directive) -> None:
        what = f"{directive.kind} {directive.name or directive.version}".strip()
        try:
            done = await self._apply(directive)
        except Exception as error:
            logger.warning("Could not apply %s: %s", what, error)
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._busy_with.remove, directive.stamp)
            cause = (str(error) or repr(error))[:_LONGEST_CAUSE]
            if self._failures.get(directive.stamp) == cause:
                return
            self._failures[directive.stamp] = cause
        else:
            logger.info("Applied %s: %s", what, directive.value)
            self._failures.pop(directive.stamp, None)
            self._busy_with.remove(directive.stamp)
            if self._is_news(done):
                self._applied[done.key] = done
        self._publish_soon()

    async def _apply(self, directive: Directive) -> Directive:
        if directive.kind == "pause":
            await self._pause(directive)
            return directive
        async with self._engine_lock:
            if not self._is_news(directive):
                return directive
            if directive.kind == "adapter":
                return directive if directive.value is None else await self._load_adapter(directive)
            if directive.kind == "weights":
                return await self._load_weights(directive)
            if directive.kind != "cache":
                raise Refusal(f"This worker's release does not know {directive.kind!r}")
            await self._engine.reset_cache()
            return directive

    async def _pause(self, directive: Directive) -> None:
        if directive.stamp < self._pause_stamp:
            return
        desk, self._pause_stamp = self._desk, directive.stamp
        desk.identity = replace(desk.identity, pause=directive.value)
        if directive.value is None:
            self._reopen()
            return
        if directive.value == "wait":
            await self._finish_jobs(lambda: self._pause_stamp == directive.stamp)
        if self._pause_stamp == directive.stamp:
            desk.enter("paused")
            desk.hand_back(Fault("draining"))

    async def _finish_jobs(self, is_wanted: Callable[[], bool] = lambda: True) -> None:
        """Frontends begin no request on a pausing worker, but send the rest of those that have begun."""
        desk, ended = self._desk, None
        if desk.identity.state == "serving":
            desk.enter("pausing")
        while (
            is_wanted()
            and desk.identity.state != "paused"
            and (desk.has_work or ended != desk.outcomes.total())
        ):
            ended = desk.outcomes.total()
            await asyncio.sleep(_QUIET_SECONDS)

    def _reopen(self) -> None:
        if self._desk.identity.pause is None and not self._is_reloading:
            self._desk.enter("serving")

    async def _load_weights(self, directive: Directive) -> Directive:
        desk, path = self._desk, directive.value or ""
        folder = await asyncio.to_thread(fetch_folder, path, ["*.json", "*.safetensors"])
        if (digest := await asyncio.to_thread(weights_digest, folder)) is None:
            raise Refusal(f"{path} holds no weights")
        _check_digest(directive, digest)
        await self._engine.check_weights(folder)
        self._is_reloading = True
        try:
            await self._finish_jobs()
            desk.enter("paused")
            await self._engine.load_weights(folder)
            desk.adapters.warm.clear()
            desk.identity = replace(desk.identity, weights=Weights(directive.stamp, directive.version))
        finally:
            self._is_reloading = False
            self._reopen()
        return replace(directive, digest=digest)

    async def _load_adapter(self, directive: Directive) -> Directive:
        adapters = self._desk.adapters
        if not adapters.slots:
            raise Refusal("This worker takes no adapters: it needs --enable-lora and a model that generates")
        if len(adapters.copies) >= MOST_ADAPTERS:
            raise Refusal(f"A worker holds at most {MOST_ADAPTERS} adapters")
        digest, folder = await asyncio.to_thread(adapters.copy_from, directive.value or "", directive.is_3d)
        try:
            _check_digest(directive, digest)
            if digest not in adapters.copies:
                await self._engine.add_adapter(digest, folder, directive.is_3d)
                adapters.add(digest, folder)
        finally:
            if digest not in adapters.copies or adapters.copies[digest].folder != folder:
                await asyncio.to_thread(shutil.rmtree, folder)
        return replace(directive, digest=digest)

    async def _sweep(self) -> None:
        adapters = self._desk.adapters
        async with self._engine_lock:
            named, now = {each.digest for each in self._applied.values()}, time.monotonic()
            for digest, copy in list(adapters.copies.items()):
                if digest in named or self._desk.identity.pause:
                    copy.needed_at = now
                elif not copy.running and now - copy.needed_at > _GRACE_SECONDS:
                    folder = adapters.remove(digest)
                    self._publish_soon()
                    await self._engine.remove_adapter(digest)
                    await asyncio.to_thread(shutil.rmtree, folder)

    def _is_news(self, directive: Directive) -> bool:
        applied = self._applied.get(directive.key)
        return applied is None or directive.stamp > applied.stamp

    def _publish_soon(self) -> None:
        """A worker that joins may have hundreds of adapters to load, and each standing lists them all."""
        if not self._is_about_to_publish:
            self._is_about_to_publish = True
            asyncio.get_running_loop().call_later(TICK_SECONDS, self._publish)

    def _publish(self) -> None:
        desk, self._is_about_to_publish = self._desk, False
        self._applied = {key: each for key, each in self._applied.items() if not each.is_spent}
        self._failures = dict(list(self._failures.items())[-MOST_ADAPTERS:])
        desk.identity = replace(desk.identity, standing=(desk.identity.standing or 0) + 1)
        # The heartbeat goes first, so that whoever hears of success already sends work by the new state.
        desk.announce()
        self._send(self._subjects.heartbeats, self._standing())

    def _standing(self) -> Standing:
        identity, held = self._desk.identity, list(self._desk.adapters.copies)
        return Standing(
            identity.worker, identity.standing or 0, list(self._applied.values()), self._failures, held
        )


def _check_digest(directive: Directive, found: str) -> None:
    if directive.digest and directive.digest != found:
        raise Refusal(f"The files at {directive.value} are not those that the other workers loaded")


class _Module(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    path: str
    base_model_name: str | None = None
    is_3d_lora_weight: bool = False


def own_adapters(modules: tuple[str, ...]) -> list[Directive]:
    """From --lora-modules, in either of vLLM's spellings."""
    directives = []
    for text in filter(None, modules):
        try:
            if text.lstrip().startswith("{"):
                module = msgspec.json.decode(text, type=_Module)
            else:
                module = _Module(*text.partition("=")[::2])
        except msgspec.DecodeError as error:
            raise StartupError(f"--lora-modules {text}: {error}") from None
        if not (module.name and module.path):
            raise StartupError(f"--lora-modules takes NAME=PATH, or JSON with name and path, not {text!r}")
        directives.append(Directive("adapter", 0, module.name, module.path, is_3d=module.is_3d_lora_weight))
    return directives
