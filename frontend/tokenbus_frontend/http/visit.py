"""One request from arrival to its last byte: who sent it, and how it ended."""

import time

from starlette.types import Scope

from tokenbus_frontend.generation import Generation
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.memory import unlimited_claim

Headers = list[tuple[bytes, bytes]]


class Visit:
    __slots__ = (
        "arrived",
        "claim",
        "error",
        "generation",
        "has_hung_up",
        "id",
        "is_admin",
        "is_generating",
        "model_name",
        "models",
        "owner",
        "queue_seconds",
        "reply_headers",
        "request",
        "route",
        "scope",
        "status",
    )

    def __init__(self, route: str, scope: Scope | None = None) -> None:
        # The route's first path as the table spells it, so there are only so many.
        self.route = route
        # One that did not come over HTTP has no headers.
        self.scope: Scope = {"headers": []} if scope is None else scope
        self.arrived = time.monotonic()
        self.id = ""
        # Whether its route generates, however far this request gets.
        self.is_generating = False
        # The name of its API key. Empty without keys.
        self.owner = ""
        self.is_admin = False
        # The names that its key may use. None is all.
        self.models: frozenset[str] | None = None
        # The name that it last looked a model up by. It may be no model's.
        self.model_name = ""
        # Its waits for a worker, but for the one in the line of `generation`.
        self.queue_seconds = 0.0
        self.reply_headers: Headers = []
        self.request: GenerationRequest | None = None
        self.generation: Generation | None = None
        # 0 until the reply has begun.
        self.status = 0
        # Also one that came after the 200.
        self.error: ApiError | None = None
        self.has_hung_up = False
        # Its endpoint gives it one on the frontend's budget, and frees what is left of that at the end.
        self.claim = unlimited_claim()

    def header(self, name: bytes) -> bytes | None:
        for given, value in self.scope["headers"]:
            if given == name:
                return bytes(value)
        return None
