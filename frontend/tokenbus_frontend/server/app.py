"""The ASGI application: the route table, each route behind the same gate, observer and error handling."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Match
from starlette.routing import Route as StarletteRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.edge.cors import is_preflight, preflight_reply
from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.hang_up import HangUpWatch
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.http.writer import Writer
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import GeneratingRoute, PlainRoute, Route
from tokenbus_frontend.pipeline.services import Services
from tokenbus_frontend.request.errors import ApiError, internal_error, unavailable
from tokenbus_frontend.server.routes import ROUTES
from tokenbus_protocol.process.web import probe_routes

logger = logging.getLogger(__name__)


def make_app(services: Services, is_ready: Callable[[], bool]) -> ASGIApp:
    return _App(services, is_ready)


class _App:
    """No middleware, which would wrap each token's write, and not Starlette's router, whose 405s and
    redirects would pass by the gate.
    """

    def __init__(self, services: Services, is_ready: Callable[[], bool]) -> None:
        self.table = ROUTES
        self._routes = probe_routes(is_ready)
        self._exact: dict[tuple[str, str], _Endpoint] = {}
        for route in ROUTES:
            method, endpoint = route.method, _Endpoint(route, services)
            self._routes += [StarletteRoute(path, endpoint, methods=[method]) for path in route.paths]
            self._exact |= {(method, path): endpoint for path in route.paths if "{" not in path}
        self._stray = _Endpoint(PlainRoute("GET", ("unknown",), self._turn_away, error_body), services)
        preflight = PlainRoute("OPTIONS", ("preflight",), _preflight, error_body, is_public=True)
        self._preflight = _Endpoint(preflight, services) if services.settings.cors_origin else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self
        await (self._exact.get((scope["method"], scope["path"])) or self._match(scope))(scope, receive, send)

    def _match(self, scope: Scope) -> ASGIApp:
        if self._preflight is not None and is_preflight(scope):
            return self._preflight
        for route in self._routes:
            match, found = route.matches(scope)
            if match is Match.FULL:
                scope.update(found)
                return route.handle
        return self._stray

    async def _turn_away(self, request: Request, pipeline: Pipeline) -> Response:
        scope, path = request.scope, request.scope["path"]
        message = f"There is no route {request.method} {path[:200]}"
        if methods := self._methods_at(scope, path):
            pipeline.visit.reply_headers.append((b"allow", methods.encode()))
            raise ApiError(405, f"{message}. This path takes {methods}", code="method_not_allowed")
        if path.endswith("/") and self._methods_at(scope, bare := path.rstrip("/")):
            # With no host or scheme, which behind a proxy would be the wrong ones.
            query = scope["query_string"].decode("latin-1")
            return RedirectResponse(quote(bare) + (f"?{query}" if query else ""))
        raise ApiError(404, message, code="unknown_route")

    def _methods_at(self, scope: Scope, path: str) -> str:
        methods: set[str] = set()
        for route in self._routes:
            if isinstance(route, StarletteRoute) and route.matches({**scope, "path": path})[0] != Match.NONE:
                methods |= route.methods or set()
        return ", ".join(sorted(methods))


class _Endpoint:
    def __init__(self, route: Route, services: Services) -> None:
        self._route = route
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, services = self._route, self._services
        visit = Visit(route.paths[0], scope)
        visit.is_generating = isinstance(route, GeneratingRoute)
        writer = Writer(send, visit)
        services.observer.arrived(visit)
        try:
            await services.gate.enter(visit, route.is_public)
            if Connection.of(scope).is_surplus:
                raise unavailable("The server has too many connections", "too_many_connections")
            await self._answer(Pipeline(services, visit), receive, writer)
        except ClientDisconnect:
            visit.has_hung_up = True
        except Exception as error:
            if not isinstance(error, ApiError):
                logger.exception("%s %r failed", scope["method"], scope["path"])
            # Without its traceback, which would hold the whole request in a reference cycle.
            known = visit.error = error if isinstance(error, ApiError) else internal_error()
            known.__traceback__ = known.__context__ = None
            if not visit.status:
                await writer.error(known, route.error_shape(known))
        finally:
            services.gate.leave(visit)
            services.observer.left(visit)

    async def _answer(self, pipeline: Pipeline, receive: Receive, writer: Writer) -> None:
        route = self._route
        if isinstance(route, GeneratingRoute):
            result = await pipeline.generate(route, receive, writer)
        else:
            scope = pipeline.visit.scope
            # Half a deletion would leave stored text behind.
            with nullcontext() if route.method == "DELETE" else HangUpWatch(Connection.of(scope)):
                result = await route.handle(Request(scope, receive), pipeline)
        if isinstance(result, Response):
            await writer.response(result)
        elif result is not None:
            await writer.json(result)


async def _preflight(_: Request, pipeline: Pipeline) -> Response:
    return preflight_reply(pipeline.visit)
