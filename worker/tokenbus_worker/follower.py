"""The life of a `--headless` worker. It lends its devices to another worker's engine, and uses no bus."""

import asyncio
import logging
import threading

from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.process import StopSignals, first_of, run_process, tick_for_ever, until
from tokenbus_protocol.process.reaper import Reaper
from tokenbus_protocol.process.web import admin_server, probe_routes
from tokenbus_worker.engines.load import require_vllm
from tokenbus_worker.engines.vllm.ranks import follower_config, start_ranks
from tokenbus_worker.model_files.folder import use_hub_token
from tokenbus_worker.settings import WorkerSettings

logger = logging.getLogger(__name__)


def run_follower(settings: WorkerSettings) -> int:
    if settings.engine != "vllm":
        raise StartupError("--headless needs vLLM: the simulator has no ranks")
    require_vllm()
    use_hub_token(settings.hf_token)
    return run_process(settings, _Follower(settings).run)


class _Follower:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._has_started = False
        self._error: Exception | None = None

    async def run(self, signals: StopSignals) -> int:
        # A daemon, since nothing interrupts vLLM's wait for the leader.
        ranks = threading.Thread(target=self._follow, daemon=True)
        reaper = Reaper()
        async with admin_server(self._settings, probe_routes(lambda: self._has_started)):
            ranks.start()
            try:
                await first_of(
                    until(lambda: not ranks.is_alive()),
                    self._outlast_drain(signals),
                    tick_for_ever(reaper.adopt_new_children),
                )
            finally:
                await asyncio.to_thread(reaper.reap)
        if signals.drain.is_set():
            return 0
        if self._error is None:
            logger.error("A rank has ended; vLLM's log above has the cause")
            return 1
        if isinstance(self._error, StartupError):
            raise self._error
        raise StartupError(f"vLLM could not start: {type(self._error).__name__}: {self._error}")

    async def _outlast_drain(self, signals: StopSignals) -> None:
        """The leader is stopped at the same time, and needs every rank to finish its requests."""
        await signals.drain.wait()
        if self._has_started:
            await first_of(signals.hurry.wait(), timeout=self._settings.drain_seconds)

    def _follow(self) -> None:
        try:
            wait = start_ranks(follower_config(self._settings))
            self._has_started = True
            logger.info("Started this machine's ranks of %s", self._settings.model)
            wait()
        except Exception as error:
            logger.debug("vLLM could not start", exc_info=True)
            self._error = error
