"""A frontend's life: listen, find the workers, serve, then drain."""

import asyncio
import ctypes
import functools
import gc
import logging
import platform
import socket
import sys
from typing import cast

from tokenbus_frontend.console.admin import fleet_routes
from tokenbus_frontend.http.protocol import HttpProtocol
from tokenbus_frontend.pipeline.services import Services
from tokenbus_frontend.pipeline.work import WorkRunner
from tokenbus_frontend.server.app import make_app
from tokenbus_frontend.server.processes import run_processes
from tokenbus_frontend.server.routes import WORK
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.process import Stop, first_of, run_process
from tokenbus_protocol.process.web import WebServer, admin_server, drop_stalled_clients, listen, probe_routes

logger = logging.getLogger(__name__)

# Longer than load balancers keep an idle connection, so that they never reuse one that is being closed.
_IDLE_CONNECTION_SECONDS = 620
# With one, a client that keeps reconnecting would delay every new connection by many long turns.
_ACCEPTS_IN_A_TURN = 16
# New objects between collections, then collections between those of each older generation. The middle one
# is emptied as often as can be, since its pause grows with what it has gathered.
_COLLECTION_THRESHOLDS = 10_000, 0, 180
# After each system call, the event loop waits this long for a busy thread, and one turn may make hundreds.
_THREAD_SWITCH_SECONDS = 0.0001
# By mallopt's numbers: the free top of the heap to keep, the size from which blocks are mapped, and arenas.
# To parse an agent's turn takes one block of over 1 MiB, which would otherwise be mapped anew each time.
_MALLOC_OPTIONS = {-1: 16 * 2**20, -3: 2 * 2**20, -8: 2}


def run_frontend(settings: FrontendSettings) -> int:
    """Serve until told to stop, and return the exit status."""
    if settings.processes > 1:
        return run_processes(settings, _serve)
    return run_process(settings, lambda stop: _serve(settings, stop, listen(settings.host, settings.port)))


async def _serve(
    settings: FrontendSettings, stop: Stop, listener: socket.socket, admin: socket.socket | None = None
) -> int:
    return await Frontend(settings, stop).run(listener, admin)


def _spare_the_collector() -> None:
    """Requests free their own memory, so a collection finds little, yet walks every token of open prompts."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(*_COLLECTION_THRESHOLDS)


def _give_back_large_blocks() -> None:
    """glibc would learn to keep blocks of up to 32 MB, in a heap for each thread, beyond any budget."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


class Frontend:
    def __init__(self, settings: FrontendSettings, stop: Stop) -> None:
        self._settings = settings
        self._stop = stop
        self._services = Services(settings)
        self._fleet = self._services.fleet
        self._work = WorkRunner(self._services, WORK)
        self._services.observer.sources.append(self._work.metrics)
        app = make_app(self._services, self._is_ready)
        self._server = WebServer(
            app,
            http=functools.partial(
                HttpProtocol, settings.body_timeout_seconds, self._services.room, self._services.memory
            ),
            timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
            timeout_lame_duck=min(settings.lame_duck_seconds, settings.drain_seconds),
        )

    async def run(self, listener: socket.socket, admin: socket.socket | None) -> int:
        settings = self._settings
        _spare_the_collector()
        _give_back_large_blocks()
        sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
        drop_stalled_clients(listener, settings.client_timeout_seconds)
        # Its own task, since the bus is needed until the last request has ended.
        fleet = asyncio.create_task(self._run_services())
        admin_routes = [*probe_routes(self._is_ready), *self._services.observer.admin_routes()]
        admin_routes += fleet_routes(self._fleet)
        try:
            async with (
                admin_server(settings, admin_routes, admin),
                self._server.running(listener, _ACCEPTS_IN_A_TURN) as serving,
            ):
                logger.info("Frontend %s is listening on %s:%d", self._fleet.id, *listener.getsockname()[:2])
                await first_of(asyncio.shield(fleet), asyncio.shield(serving), self._drain_when_asked())
                self._end_open_requests()
        finally:
            fleet.cancel()
            self._services.observer.close()
            await self._services.gate.close()
            await asyncio.gather(self._fleet.bus.close(), self._services.store_bus.close())
        return 0

    async def _run_services(self) -> None:
        services = self._services
        await asyncio.gather(
            self._fleet.run(),
            services.store_bus.connect(),
            services.gate.run(),
            services.names.run(),
            self._work.run(),
        )

    def _end_open_requests(self) -> None:
        """With an error that invites a retry, however far each has come."""
        self._fleet.close()
        self._services.memory.close()
        for connection in self._server.server_state.connections:
            cast(HttpProtocol, connection).give_up_on_body()

    def _is_ready(self) -> bool:
        return self._fleet.is_discovered and not self._stop.drain.is_set()

    async def _drain_when_asked(self) -> None:
        """Returns at the deadline. The server ends by itself if its requests end sooner."""
        await self._stop.drain.wait()
        seconds = self._settings.drain_seconds
        logger.info("Draining %d requests for up to %g s", self._server.open_requests, seconds)
        await self._work.hand_over()
        self._server.should_exit = True
        await first_of(self._stop.hurry.wait(), timeout=seconds)
