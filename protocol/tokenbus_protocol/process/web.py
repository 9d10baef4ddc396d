"""An HTTP listener inside a process that has other work, and the probes that both kinds of process serve."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import BaseRoute, Route, Router
from starlette.types import ASGIApp

from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.process.settings import ProcessSettings

_BACKLOG = 4096
_LAST_WORDS_SECONDS = 1.0


def listen(host: str, port: int, *, is_shared: bool = False) -> socket.socket:
    """An empty `host` means every address, of both families where the kernel has IPv6."""
    is_dual = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, reuse_port=is_shared, dualstack_ipv6=is_dual
        )
    except (OSError, OverflowError) as error:
        raise StartupError(f"Cannot listen on {host}:{port}: {error}") from None


def drop_stalled_clients(listener: socket.socket, seconds: float) -> None:
    """Have Linux end any connection whose client takes no data for this long. The app sees a hang-up."""
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, min(int(seconds * 1000), 2**31 - 1))


class WebServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, **options: Any) -> None:
        defaults: dict[str, Any] = {
            "lifespan": "off",
            "ws": "none",
            "log_config": None,
            "access_log": False,
            "proxy_headers": False,
            "server_header": False,
            "backlog": _BACKLOG,
        }
        super().__init__(uvicorn.Config(app, **(defaults | options)))

    @property
    def open_requests(self) -> int:
        return len(self.server_state.tasks)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process decides when to stop, and in which order."""
        yield

    @contextlib.asynccontextmanager
    async def running(
        self, listener: socket.socket, accepts_in_a_turn: int = 1
    ) -> AsyncIterator[asyncio.Task[None]]:
        """Gives the serving task, which ends once `should_exit` is set and the open requests are done."""
        # In a turn of the event loop, libuv accepts only one connection for each descriptor.
        copies = [listener.dup() for _ in range(accepts_in_a_turn - 1)]
        serving = asyncio.create_task(self.serve([listener, *copies]))
        try:
            yield serving
        finally:
            self.should_exit = True
            await asyncio.wait([serving], timeout=_LAST_WORDS_SECONDS)
            self.force_exit = True
            # A plain close would wait for ever for a client that does not read.
            for connection in list(self.server_state.connections):
                connection.transport.abort()
            await serving


def probe_routes(is_ready: Callable[[], bool | Awaitable[bool]]) -> list[BaseRoute]:
    async def health(_: Request) -> JSONResponse:
        return JSONResponse({"status": "alive"})

    async def ready(_: Request) -> JSONResponse:
        answer = is_ready()
        if answer if isinstance(answer, bool) else await answer:
            return JSONResponse({"status": "ready"})
        return JSONResponse({"status": "not ready"}, status_code=503)

    return [Route("/health", health), Route("/ready", ready)]


def admin_server(
    settings: ProcessSettings, routes: list[BaseRoute], listener: socket.socket | None = None
) -> contextlib.AbstractAsyncContextManager[object]:
    if listener is None:
        if settings.admin_port is None:
            return contextlib.nullcontext()
        listener = listen(settings.admin_host, settings.admin_port)
    return WebServer(Router(routes)).running(listener)
