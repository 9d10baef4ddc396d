"""Which web pages may call this frontend from a browser."""

import re
from collections.abc import Sequence

from starlette.responses import Response
from starlette.types import Scope

from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.errors import StartupError

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9_.:\[\]-]+")
_HEADER_NAMES = re.compile(r"[\w!#$%&'*+.^`|~, \t-]*", re.ASCII)
_EXPOSED = (
    b"access-control-expose-headers",
    b"retry-after, x-request-id, request-id, x-tokenbus-repairs, x-tokenbus-weight-version",
)


class Cors:
    """Never allows cookies: a page sends its key in a header."""

    def __init__(self, origins: Sequence[str]) -> None:
        self._origins = {_as_browsers_send(origin).encode() for origin in origins}

    def add_headers(self, visit: Visit) -> None:
        origin = b"*" if b"*" in self._origins else visit.header(b"origin")
        if origin != b"*":
            visit.reply_headers.append((b"vary", b"origin"))
        if origin is not None and origin in self._origins:
            visit.reply_headers += [(b"access-control-allow-origin", origin), _EXPOSED]

    def check_socket(self, visit: Visit) -> None:
        """Browsers let any page open a WebSocket, and leave it to the server to refuse."""
        origin = visit.header(b"origin")
        if origin is None or b"*" in self._origins or origin in self._origins:
            return
        if origin.partition(b"://")[2].lower() != (visit.header(b"host") or b"no host").lower():
            message = "Pages of this origin may not open a WebSocket here. See --cors-origin"
            raise ApiError(403, message, code="origin_not_allowed")


def is_preflight(scope: Scope) -> bool:
    return scope["method"] == "OPTIONS" and b"access-control-request-method" in dict(scope["headers"])


def preflight_reply(visit: Visit) -> Response:
    """The same for every path. Without the origin's own header, the browser takes it for a refusal."""
    wanted = (visit.header(b"access-control-request-headers") or b"").decode("latin-1")
    headers = {"access-control-allow-methods": "GET, POST, DELETE", "access-control-max-age": "600"}
    if wanted and _HEADER_NAMES.fullmatch(wanted):
        headers["access-control-allow-headers"] = wanted
    return Response(status_code=204, headers=headers)


def _as_browsers_send(given: str) -> str:
    origin = given.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise StartupError(f"--cors-origin takes * or an origin such as https://example.com, not {given!r}")
    return re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin)
