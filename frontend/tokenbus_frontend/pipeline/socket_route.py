"""What a dialect provides to take its requests as the messages of a WebSocket."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.http.websocket import WebSocket
from tokenbus_frontend.pipeline.dialect import Call, ErrorShape, Json
from tokenbus_frontend.pipeline.reply import Sink
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.settings import FrontendSettings


class SocketTurn(Sink, Protocol):
    """One message: its parser, and where its reply goes."""

    def parse(self, body: Json) -> Call: ...

    async def error(self, error: ApiError, content: Json) -> None:
        """In place of a reply. `content` is in the route's error shape."""


# From a message and its visit.
OpenTurn = Callable[[Visit, bytes], SocketTurn]


@dataclass(frozen=True)
class SocketRoute:
    paths: tuple[str, ...]
    # Runs once for each connection.
    open: Callable[[WebSocket, FrontendSettings], OpenTurn]
    error_shape: ErrorShape
