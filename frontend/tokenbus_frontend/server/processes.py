"""`--processes N`: N whole frontends on one port, among which the kernel spreads connections.

The parent serves no requests. It passes on signals, and answers the admin port for all of them.
"""

import asyncio
import contextlib
import logging
import multiprocessing
import os
import socket
import sys
import tempfile
from collections.abc import Callable, Coroutine
from dataclasses import replace
from multiprocessing.process import BaseProcess
from typing import Any

from tokenbus_frontend.server.family import Family
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.process import Stop, first_of, run_process, until
from tokenbus_protocol.process.web import admin_server, listen

logger = logging.getLogger(__name__)

# Runs one frontend, given its public listener and its admin listener.
Serve = Callable[[FrontendSettings, Stop, socket.socket, socket.socket], Coroutine[Any, Any, int]]


class _Cord:
    """The children learn that it is cut when the parent cuts it, and also when the parent dies."""

    def __init__(self) -> None:
        read, write = os.pipe()
        self._read, self._write = read, os.fdopen(write, "wb")

    def cut(self) -> None:
        self._write.close()

    def listen(self, event: asyncio.Event) -> None:
        def heard() -> None:
            asyncio.get_running_loop().remove_reader(self._read)
            event.set()

        self._write.close()
        asyncio.get_running_loop().add_reader(self._read, heard)


def run_processes(settings: FrontendSettings, serve: Serve) -> int:
    for flag, path in (("--api-keys", settings.api_keys), ("--request-template", settings.request_template)):
        if path is not None and path.is_fifo():
            raise StartupError(f"With --processes, {flag} must be a file, not a pipe: each process reads it")
    # An unshared listener first, so that a second frontend on this port is an error and not a silent partner.
    with listen(settings.host, settings.port) as probe:
        settings = replace(settings, port=probe.getsockname()[1])
    drain, hurry = _Cord(), _Cord()
    with tempfile.TemporaryDirectory(prefix="tokenbus-") as folder:
        paths = [os.path.join(folder, str(number)) for number in range(settings.processes)]
        # Forked before any event loop or thread exists, which also shares the imported code.
        fork = multiprocessing.get_context("fork").Process
        children: list[BaseProcess] = [
            fork(target=_run_child, args=(settings, serve, path, drain, hurry)) for path in paths
        ]
        for child in children:
            child.start()
        try:
            return run_process(
                settings, lambda stop: _supervise(settings, stop, children, Family(paths), drain)
            )
        finally:
            drain.cut()
            hurry.cut()
            for child in children:
                child.join()


async def _supervise(
    settings: FrontendSettings, stop: Stop, children: list[BaseProcess], family: Family, drain: _Cord
) -> int:
    async with admin_server(settings, family.admin_routes(stop)):
        await first_of(stop.drain.wait(), until(lambda: not all(child.is_alive() for child in children)))
        has_failed = not stop.drain.is_set()
        if has_failed:
            logger.error("One of the frontend's processes ended, so the others drain")
        stop.drain.set()
        drain.cut()
        await first_of(stop.hurry.wait(), until(lambda: not any(child.is_alive() for child in children)))
    return int(has_failed)


def _run_child(settings: FrontendSettings, serve: Serve, path: str, drain: _Cord, hurry: _Cord) -> None:
    async def main(_: Stop) -> int:
        # Signals often go to the whole process group. Only the parent counts them.
        stop = Stop()
        drain.listen(stop.drain)
        hurry.listen(stop.hurry)
        admin = socket.create_server(path, family=socket.AF_UNIX)
        with contextlib.closing(admin):
            return await serve(settings, stop, listen(settings.host, settings.port, is_shared=True), admin)

    try:
        sys.exit(run_process(settings, main))
    except StartupError as error:
        sys.exit(f"tokenbus frontend: {error}")
