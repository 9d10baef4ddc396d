"""What a dialect provides: routes, each with a parser and an encoder, and the shape of its errors."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import Event, Usage
from tokenbus_frontend.request.memory import Claim
from tokenbus_frontend.request.pieces import Gaps
from tokenbus_protocol.job import Job

if TYPE_CHECKING:
    from tokenbus_frontend.pipeline import Pipeline
    from tokenbus_frontend.pipeline.reply import Sink

Json = dict[str, Any]
ErrorShape = Callable[[ApiError], Json]


class Progress(Protocol):
    """What an encoder may know of the generation that it encodes."""

    # With the request template applied, so `model` is set.
    request: GenerationRequest
    claim: Claim

    @property
    def first_token_at(self) -> float | None:
        """When the first token came from a worker, by `time.monotonic`."""

    def job(self, choice: int) -> Job:
        """With the sampling in force, the model's defaults included."""

    def prompt_token_ids(self, choice: int) -> list[int]: ...

    def prompt_tokens(self, choice: int) -> int: ...

    def usage(self) -> Usage:
        """The counts so far. `cached_tokens` is known from the first token on."""


class Encoder(ABC):
    """Renders one response, with no I/O outside `settle`. It is made once a worker has accepted the request.

    A stream is `begin`, `event` for each event, then `end` or `error`. An unstreamed reply is `whole`.
    """

    __slots__ = ()

    media_type = "text/event-stream"
    # For an encoder whose frames can be too long to render at once. They are filled while writing.
    gaps: Gaps | None = None

    @property
    def held_bytes(self) -> int:
        """What it keeps of a stream, beyond a pointer for each token."""
        return 0

    @abstractmethod
    def begin(self) -> bytes: ...

    @abstractmethod
    def event(self, event: Event) -> bytes:
        """Runs for every token, so render what is constant beforehand."""

    @abstractmethod
    def keep_alive(self) -> bytes: ...

    async def settle(self, usage: Usage, answer: Answer | None) -> None:  # noqa: B027
        """Runs before `end` or `whole`, for what must be stored before the client hears of success.

        `answer` is what `whole` will get. A stream has none.
        """

    @abstractmethod
    def end(self, usage: Usage) -> bytes: ...

    @abstractmethod
    def error(self, error: ApiError) -> bytes:
        """End a stream in a way that its client cannot take for success."""

    @abstractmethod
    def whole(self, answer: Answer, usage: Usage) -> Json | str | Iterator[bytes]:
        """Plain text, or JSON with a `Later` for each long list, or the pieces of such JSON."""


@dataclass(frozen=True)
class Streamed:
    """A reply that is written from the store, as its reader takes it."""

    write: Callable[["Sink"], Awaitable[None]]


@dataclass(slots=True)
class Call:
    """A parsed body: what to generate, and how to render it."""

    request: GenerationRequest
    encoder: Callable[[Progress], Encoder]
    # Runs after the request template, for what needs a look-up, such as an earlier turn. It may change
    # `request`. If it returns a reply, the body asked for no generation.
    resolve: Callable[["Pipeline"], Awaitable[Json | Response | Streamed | None]] | None = None


@dataclass(frozen=True)
class About:
    """What the OpenAPI description says of a route."""

    summary: str = ""
    # Every struct that the parser reads the body into. Of two with the same field, the later one counts.
    body: tuple[type[Struct], ...] = ()
    example: Json | None = None
    query: type[Struct] | None = None
    # The type of an unstreamed reply, or its name in the dialect's `replies.py`.
    reply: type | str | None = None
    body_media_type: str = "application/json"
    # None if the route refuses every request.
    reply_media_type: str | None = "application/json"
    # Whether a request may ask for its reply as plain text instead.
    offers_plain_text: bool = False
    # Only for generating routes. None if the route cannot stream.
    stream_media_type: str | None = Encoder.media_type


def refusing(what: str) -> About:
    return About(f"Always refused: {what}", reply_media_type=None)


@dataclass(frozen=True)
class GeneratingRoute:
    """A POST route that runs through `Pipeline.generate`."""

    method: ClassVar[str] = "POST"
    is_public: ClassVar[bool] = False

    paths: tuple[str, ...]
    parse: Callable[[Json], Call]
    error_shape: ErrorShape
    about: About = About()
    # If set, the body is a multipart form, and this field of it is a file.
    upload: str | None = None


@dataclass(frozen=True)
class PlainRoute:
    """A route that generates nothing. Its handler may raise `ApiError`."""

    method: str
    paths: tuple[str, ...]
    handle: Callable[[Request, "Pipeline"], Awaitable[Json | Response | Streamed]]
    error_shape: ErrorShape
    about: About = About()
    # Served without a key.
    is_public: bool = False


Route = GeneratingRoute | PlainRoute
