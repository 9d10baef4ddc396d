"""A route as an ASGI application. Every request passes the same gate, observer and error handling."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.hang_up import HangUpWatch
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.http.websocket import WebSocket
from tokenbus_frontend.http.writer import Writer
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import ErrorShape, GeneratingRoute, Route, Streamed
from tokenbus_frontend.pipeline.services import Services
from tokenbus_frontend.pipeline.socket_route import OpenTurn, SocketRoute, SocketTurn
from tokenbus_frontend.request.errors import ApiError, internal_error, unavailable
from tokenbus_frontend.request.memory import Claim, current_claim

logger = logging.getLogger(__name__)


class Endpoint:
    def __init__(self, route: Route, services: Services) -> None:
        self._route = route
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self._route
        visit = Visit(route.paths[0], scope)
        visit.is_generating = isinstance(route, GeneratingRoute)
        writer = Writer(send, visit)
        answer = partial(self._answer, receive, writer)
        await _attend(self._services, visit, answer, writer, route.error_shape, route.is_public)

    async def _answer(self, receive: Receive, writer: Writer, pipeline: Pipeline) -> None:
        route = self._route
        if isinstance(route, GeneratingRoute):
            result = await pipeline.generate(route, receive, writer)
        else:
            scope = pipeline.visit.scope
            # Half a deletion would leave stored text behind.
            with nullcontext() if route.method == "DELETE" else HangUpWatch(Connection.of(scope)):
                handled = await route.handle(Request(scope, receive), pipeline)
                if isinstance(handled, Streamed):
                    await handled.write(writer)
                    return
            result = handled
        if isinstance(result, Response):
            await writer.response(result)
        elif result is not None:
            await writer.json(result)


class SocketEndpoint:
    """The handshake is one request. Each message is another: a POST with the handshake's headers."""

    def __init__(self, route: SocketRoute, services: Services) -> None:
        self._route = route
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, services, settings = self._route, self._services, self._services.settings
        socket = WebSocket(Connection.of(scope), settings.max_body_bytes, settings.body_timeout_seconds)
        handshake = Visit(route.paths[0], scope)

        async def accept(_: Pipeline) -> None:
            services.gate.check_socket(handshake)
            socket.accept(handshake, send, Claim(services.memory, handshake.owner))

        await _attend(services, handshake, accept, Writer(send, handshake), route.error_shape)
        if handshake.status != 101:
            return
        headers = [header for header in scope["headers"] if not header[0].startswith(b"content-")]
        post, open_turn = {**scope, "method": "POST", "headers": headers}, route.open(socket, settings)
        is_refused = False
        try:
            while not is_refused and await socket.has_message():
                is_refused = await self._take_turn(socket, post, open_turn) == 401
                await socket.drain()
        finally:
            socket.close(is_refused=is_refused)

    async def _take_turn(self, socket: WebSocket, scope: Scope, open_turn: OpenTurn) -> int:
        visit = Visit(self._route.paths[0], scope)
        visit.is_generating = True
        unread = [socket.take_message()]
        turn = open_turn(visit, unread[0])
        route = GeneratingRoute(self._route.paths, turn.parse, self._route.error_shape)

        async def receive() -> Message:
            # Popped, since it can be megabytes and the answer can take minutes.
            return {"type": "http.request", "body": unread.pop()}

        async def answer(pipeline: Pipeline) -> None:
            if isinstance(reply := await pipeline.generate(route, receive, turn), dict):
                await turn.whole(reply)

        await _attend(self._services, visit, answer, turn, route.error_shape)
        return visit.status


async def _attend(
    services: Services,
    visit: Visit,
    answer: Callable[[Pipeline], Awaitable[None]],
    writer: Writer | SocketTurn,
    error_shape: ErrorShape,
    is_public: bool = False,
) -> None:
    scope = visit.scope
    services.observer.arrived(visit)
    try:
        await services.gate.enter(visit, is_public)
        if Connection.of(scope).is_surplus:
            raise unavailable("The server has too many connections", "too_many_connections")
        visit.claim = Claim(services.memory, visit.owner)
        current_claim.set(visit.claim)
        await answer(Pipeline(services, visit))
    except ClientDisconnect:
        visit.has_hung_up = True
    except Exception as error:
        if not isinstance(error, ApiError):
            logger.exception("%s %r failed", scope["method"], scope["path"])
        # Without its traceback, which would hold the whole request in a reference cycle.
        known = visit.error = error if isinstance(error, ApiError) else internal_error()
        known.__traceback__ = known.__context__ = None
        if not visit.status:
            await writer.error(known, error_shape(known))
    finally:
        services.gate.leave(visit)
        services.observer.left(visit)
        visit.claim.release()
