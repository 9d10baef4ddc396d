"""The JetStream stream: finding or making it, and requests that outlast a short outage."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

import nats.errors
import orjson

from tokenbus_frontend.request.errors import ApiError, unavailable
from tokenbus_protocol.process.bus import Bus

logger = logging.getLogger(__name__)

T = TypeVar("T")
Reply = dict[str, Any]

# Long enough for a NATS cluster to elect a leader.
_RETRY_SECONDS = 15.0
_REQUEST_SECONDS = 2.0
_PAUSE_SECONDS = 0.2
_RECHECK_SECONDS = 5.0
_MOST_IN_FLIGHT = 64
_REPLICAS = 3

# JetStream's error codes.
_NOT_ENABLED = (10039, 10076)
_STREAM_NOT_FOUND = 10059
_TOO_FEW_SERVERS = (10005, 10023, 10074)


class Purpose(NamedTuple):
    """What tells one stream from another."""

    # The stream is `NAMESPACE_name`, and its subjects are under `NAMESPACE.name`.
    name: str
    # What errors and the log call it.
    title: str
    # The option that sets its size, if one does.
    option: str = ""
    # A newer message replaces the oldest of its subject. -1 keeps all.
    messages_per_subject: int = 1


RESPONSES = Purpose("responses", "response store", "--store-max-bytes")


class Refusal(Exception):
    """JetStream's own error."""

    def __init__(self, error: Reply) -> None:
        super().__init__(error.get("description", "unknown error"))
        self.code = error.get("err_code")


_FAILURES = (Refusal, nats.errors.Error, OSError)


def store_disabled(reason: str) -> ApiError:
    return ApiError(400, f"Responses are not stored here: {reason}", code="store_disabled")


class Stream:
    """Opened on first use, so a frontend that stores nothing needs nothing but core NATS."""

    def __init__(
        self, bus: Bus, max_age_seconds: float, max_bytes: int, purpose: Purpose = RESPONSES
    ) -> None:
        self.bus = bus
        self.name = f"{bus.subjects.namespace}_{purpose.name}"
        self.prefix = f"{bus.subjects.namespace}.{purpose.name}"
        self._purpose = purpose
        self._limits = {"max_age": int(max_age_seconds * 1000) * 10**6, "max_bytes": max_bytes}
        self._is_open = False
        self._opening = asyncio.Lock()
        self._slots = asyncio.Semaphore(_MOST_IN_FLIGHT)
        self._check: asyncio.Task[None] | None = None
        self._failed_at: float | None = None
        self._last_problem = ""

    async def is_available(self) -> bool:
        """Waits only until the first failure. From then on it looks again in the background."""
        if not self._is_open:
            is_due = self._failed_at is None or time.monotonic() - self._failed_at > _RECHECK_SECONDS
            if is_due and (self._check is None or self._check.done()):
                self._check = asyncio.create_task(self._open_quietly())
            if self._failed_at is None and self._check is not None:
                await asyncio.wait([self._check], timeout=_REQUEST_SECONDS)
        return self._is_open

    async def require(self) -> None:
        if not self._is_open:
            await self._persist(self._open)

    async def publish(self, key: str, data: bytes, headers: dict[str, str] | None = None) -> int:
        """Returns the message's sequence number."""
        reply = await self._persist(lambda: self._request(f"{self.prefix}.{key}", data, headers))
        return int(reply["seq"])

    async def call(self, verb: str, body: Reply, absent: tuple[int, ...] = ()) -> Reply:
        """A call of JetStream's API. The error codes in `absent` give an empty reply."""

        async def attempt() -> Reply:
            try:
                return await self._api(verb, body)
            except Refusal as refusal:
                if refusal.code in absent:
                    return {}
                raise

        return await self._persist(attempt)

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Every attempt is safe to repeat."""
        deadline = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                await self._open()
                return await attempt()
            except ApiError as error:
                raise self._failed(error) from None
            except _FAILURES as failure:
                if isinstance(failure, nats.errors.NoRespondersError) or _is_missing(failure):
                    # NATS came back without its data, or without JetStream.
                    self._is_open = False
                if time.monotonic() > deadline:
                    message = f"The {self._purpose.title} (NATS JetStream) is unavailable: {failure}"
                    raise self._failed(unavailable(message, "store_unavailable")) from None
            await asyncio.sleep(_PAUSE_SECONDS)

    def _failed(self, error: ApiError) -> ApiError:
        self._is_open, self._failed_at = False, time.monotonic()
        if error.message != self._last_problem:
            self._last_problem = error.message
            logger.warning("%s", error.message)
        return error

    async def _open_quietly(self) -> None:
        with contextlib.suppress(ApiError):
            await self.require()

    async def _open(self) -> None:
        if self._is_open:
            return
        if not self._limits["max_bytes"]:
            raise store_disabled("--store-max-bytes is 0")
        # With a limit, since each of many waiters could otherwise take its turn at timing out.
        async with asyncio.timeout(2 * _REQUEST_SECONDS), self._opening:
            if not self._is_open:
                await self._find_or_create()
                self._is_open, self._failed_at, self._last_problem = True, None, ""

    async def _find_or_create(self) -> None:
        try:
            info = await self._api("INFO", {})
        except (Refusal, nats.errors.NoRespondersError) as failure:
            if _is_missing(failure):
                await self._create(_REPLICAS)
                return
            if isinstance(failure, Refusal) and failure.code not in _NOT_ENABLED:
                raise
            raise store_disabled("NATS runs without JetStream. Start it with --jetstream") from None
        config = info["config"] | self._limits
        if config != info["config"]:
            await self._api("UPDATE", config)
        # It may have been made while a server of the cluster was away.
        if info.get("cluster", {}).get("name") and config["num_replicas"] < _REPLICAS:
            with contextlib.suppress(Refusal):
                await self._api("UPDATE", config | {"num_replicas": _REPLICAS})

    async def _create(self, replicas: int) -> None:
        config = {
            "name": self.name,
            "subjects": [f"{self.prefix}.>"],
            "storage": "file",
            "discard": "old",
            "max_msgs_per_subject": self._purpose.messages_per_subject,
            # It must never exceed `max_age`, which a later start may shorten.
            "duplicate_window": 10**9,
            "num_replicas": replicas,
        }
        try:
            await self._api("CREATE", config | self._limits)
        except Refusal as refusal:
            if replicas == 1 or refusal.code not in _TOO_FEW_SERVERS:
                raise
            await self._create(replicas - 1)

    async def _api(self, verb: str, body: Reply) -> Reply:
        return await self._request(f"$JS.API.STREAM.{verb}.{self.name}", orjson.dumps(body) if body else b"")

    async def _request(self, subject: str, data: bytes, headers: dict[str, str] | None = None) -> Reply:
        async with self._slots:
            if not self.bus.client.is_connected:
                raise ConnectionError("there is no connection to NATS")
            # A task of its own, because against a frozen server the client swallows cancellation.
            request = asyncio.create_task(
                self.bus.client.request(subject, data, _RETRY_SECONDS, headers=headers)
            )
            request.add_done_callback(lambda done: done.cancelled() or done.exception())
            try:
                if not (await asyncio.wait([request], timeout=_REQUEST_SECONDS))[0]:
                    raise TimeoutError("NATS did not answer")
            finally:
                request.cancel()
        reply: Reply = orjson.loads(request.result().data)
        if "error" in reply:
            raise Refusal(reply["error"])
        return reply


def _is_missing(failure: Exception) -> bool:
    return isinstance(failure, Refusal) and failure.code == _STREAM_NOT_FOUND
