"""The admin port of a frontend with several processes: it asks each of them, and answers for all."""

import asyncio
import contextlib

from prometheus_client.core import Metric
from starlette.routing import BaseRoute

from tokenbus_frontend.console.admin import family_fleet_routes
from tokenbus_frontend.observe.merged_metrics import MergedMetrics
from tokenbus_protocol.process import Stop
from tokenbus_protocol.process.metrics import metrics_route
from tokenbus_protocol.process.web import probe_routes

_ANSWER_SECONDS = 5.0


class Family:
    def __init__(self, socket_paths: list[str]) -> None:
        self._socket_paths = socket_paths
        self._metrics = MergedMetrics(len(socket_paths))

    def admin_routes(self, stop: Stop) -> list[BaseRoute]:
        async def is_ready() -> bool:
            return not stop.drain.is_set() and None not in await self.ask_all("/ready")

        return [
            *probe_routes(is_ready),
            metrics_route(self._collect_metrics),
            *family_fleet_routes(self.ask_all),
        ]

    async def _collect_metrics(self) -> list[Metric]:
        return list(self._metrics.merge(await self.ask_all("/metrics")))

    async def ask_all(self, path: str) -> list[bytes | None]:
        """Each process's body for `GET path`, or None where that is not a 200."""
        return await asyncio.gather(*(_get(socket_path, path) for socket_path in self._socket_paths))


async def _get(socket_path: str, path: str) -> bytes | None:
    with contextlib.suppress(OSError):
        async with asyncio.timeout(_ANSWER_SECONDS):
            reader, writer = await asyncio.open_unix_connection(socket_path)
            with contextlib.closing(writer):
                writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
                head, _, body = (await reader.read()).partition(b"\r\n\r\n")
                if head.startswith(b"HTTP/1.1 200"):
                    return body
    return None
