"""The ASGI application: from a request to its route's endpoint."""

from collections.abc import Callable
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Match
from starlette.routing import Route as StarletteRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.edge.cors import is_preflight, preflight_reply
from tokenbus_frontend.http.websocket import is_handshake
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import PlainRoute
from tokenbus_frontend.pipeline.services import Services
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.server.endpoints import Endpoint, SocketEndpoint
from tokenbus_frontend.server.endpoints import logger as logger
from tokenbus_frontend.server.routes import ROUTES, SOCKET_ROUTES
from tokenbus_protocol.process.web import probe_routes


def make_app(services: Services, is_ready: Callable[[], bool]) -> ASGIApp:
    return _App(services, is_ready)


class _App:
    """No middleware, which would wrap each token's write, and not Starlette's router, whose 405s and
    redirects would pass by the gate.
    """

    def __init__(self, services: Services, is_ready: Callable[[], bool]) -> None:
        self.table = ROUTES
        self._routes = probe_routes(is_ready)
        self._exact: dict[tuple[str, str], Endpoint] = {}
        for route in ROUTES:
            method, endpoint = route.method, Endpoint(route, services)
            self._routes += [StarletteRoute(path, endpoint, methods=[method]) for path in route.paths]
            self._exact |= {(method, path): endpoint for path in route.paths if "{" not in path}
        self._sockets = {
            path: SocketEndpoint(route, services) for route in SOCKET_ROUTES for path in route.paths
        }
        self._stray = Endpoint(PlainRoute("GET", ("unknown",), self._turn_away, error_body), services)
        preflight = PlainRoute("OPTIONS", ("preflight",), _preflight, error_body, is_public=True)
        self._preflight = Endpoint(preflight, services) if services.settings.cors_origin else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self
        await (self._exact.get((scope["method"], scope["path"])) or self._match(scope))(scope, receive, send)

    def _match(self, scope: Scope) -> ASGIApp:
        if self._preflight is not None and is_preflight(scope):
            return self._preflight
        if scope["path"] in self._sockets and is_handshake(scope):
            return self._sockets[scope["path"]]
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


async def _preflight(_: Request, pipeline: Pipeline) -> Response:
    return preflight_reply(pipeline.visit)
