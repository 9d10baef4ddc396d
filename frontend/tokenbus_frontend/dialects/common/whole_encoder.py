"""For a route that never streams."""

from tokenbus_frontend.pipeline.dialect import Encoder
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import Event, Usage


class WholeEncoder(Encoder):
    def begin(self) -> bytes:
        raise NotImplementedError

    def event(self, event: Event) -> bytes:
        raise NotImplementedError

    def keep_alive(self) -> bytes:
        raise NotImplementedError

    def end(self, usage: Usage) -> bytes:
        raise NotImplementedError

    def error(self, error: ApiError) -> bytes:
        raise NotImplementedError
