"""Requests to a JetStream stream. They outlast a short outage, and fail at once in a long one."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import nats.errors
import orjson

from tokenbus_frontend.request.errors import ApiError, unavailable
from tokenbus_frontend.store.provision import SMALLEST, STREAM_NOT_FOUND, provide
from tokenbus_frontend.store.provision import Refusal as Refusal
from tokenbus_frontend.store.provision import Reply as Reply
from tokenbus_protocol.process.bus import Bus

logger = logging.getLogger(__name__)

T = TypeVar("T")

# Long enough for a NATS cluster to elect a leader.
_RETRY_SECONDS = 15.0
_REQUEST_SECONDS = 2.0
_PAUSE_SECONDS = 0.2
_RECHECK_SECONDS = 5.0
_SECONDS_ON_A_FAILING_SERVER = 5.0
# A frozen or restarting server loses the connection before it has ignored this many requests in a row.
_SILENCES_OF_A_STUCK_SERVER = 3
_MOST_IN_FLIGHT = 64
_LARGEST_PIECE = 256 * 1024

# JetStream's error codes.
NO_MESSAGE = (10037,)
_ALREADY_DELETED = (10037, 10043, 10057)
_NOT_ENABLED = (10039, 10076)
_LIMIT_REACHED = (10002, 10023)
_WRITE_FAILED = 10077
_NOT_THE_LAST = 10071

_IF_FULL = "If its disk is full, make room and restart NATS"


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
    # How a 400 begins that says that it is turned off. Without this, a lack of JetStream is an outage.
    when_off: str = ""
    # What else its configuration has.
    config: Mapping[str, str] = {}


RESPONSES = Purpose("responses", "response store", "--store-max-bytes", 1, "Responses are not stored here")


class _Silence(TimeoutError):
    """No answer came, on a connection that was up."""


_FAILURES = (Refusal, nats.errors.Error, OSError)


def store_disabled(reason: str, purpose: Purpose = RESPONSES) -> ApiError:
    return ApiError(400, f"{purpose.when_off}: {reason}", code="store_disabled")


class Stream:
    """Opened on first use, so a frontend that stores nothing needs nothing but core NATS."""

    def __init__(
        self, bus: Bus, max_age_seconds: float, max_bytes: int, purpose: Purpose = RESPONSES
    ) -> None:
        self.bus = bus
        self.name = f"{bus.subjects.namespace}_{purpose.name}"
        self.prefix = f"{bus.subjects.namespace}.{purpose.name}"
        self._purpose = purpose
        # Less than was asked for, once it has been opened on a JetStream that is too small.
        self.max_bytes = self._wanted_bytes = max_bytes
        self._max_age = int(max_age_seconds * 1000) * 10**6
        self._is_open = self._was_open = False
        self._opening = asyncio.Lock()
        self._slots = asyncio.Semaphore(_MOST_IN_FLIGHT)
        self._check: asyncio.Task[None] | None = None
        # Set from when a request gives up until the stream opens again.
        self._outage: ApiError | None = None
        self._failed_at = self._moved_at = 0.0
        self._last_problem = ""

    @property
    def piece_bytes(self) -> int:
        """The most data for one message. Half, since it is read back in base64, inside JSON."""
        return min(self.bus.client.max_payload // 2, _LARGEST_PIECE)

    async def exists(self) -> bool:
        """Without making it, and without a second try."""
        with contextlib.suppress(*_FAILURES):
            self._is_open = bool(await self._api("INFO", {}))
        return self._is_open

    async def is_available(self) -> bool:
        """Waits only until the first failure. From then on it looks again in the background."""
        if not self._is_open:
            if self._outage is None:
                await asyncio.wait([self._checking()], timeout=_REQUEST_SECONDS)
            elif time.monotonic() - self._failed_at > _RECHECK_SECONDS:
                self._checking()
        return self._is_open

    async def require(self) -> None:
        if not self._is_open:
            await self._persist(self._open)

    async def publish(self, key: str, data: bytes) -> int:
        """Returns the message's sequence number."""
        reply = await self._persist(lambda: self._request(f"{self.prefix}.{key}", data))
        return int(reply["seq"])

    async def publish_after(self, key: str, data: bytes, last: int) -> int:
        """Only if `last` is the key's last message, or 0 and it has none. Otherwise returns 0."""
        headers = {"Nats-Expected-Last-Subject-Sequence": str(last)}
        publish = partial(self._request, f"{self.prefix}.{key}", data, headers)
        return int((await self._persist(partial(_unless, (_NOT_THE_LAST,), publish))).get("seq", 0))

    async def count(self, pattern: str) -> dict[str, int]:
        """The messages of each key that fits."""
        info = await self.call("INFO", {"subjects_filter": f"{self.prefix}.{pattern}"})
        subjects = info["state"].get("subjects", {})
        return {subject.removeprefix(f"{self.prefix}."): count for subject, count in subjects.items()}

    async def add_consumer(self, name: str, config: Reply) -> None:
        body = orjson.dumps({"stream_name": self.name, "config": {"durable_name": name, **config}})
        await self._persist(
            partial(self._request, f"$JS.API.CONSUMER.DURABLE.CREATE.{self.name}.{name}", body)
        )

    async def delete(self, sequences: list[int]) -> None:
        for sequence in sequences:
            await self.call("MSG.DELETE", {"seq": sequence, "no_erase": True}, _ALREADY_DELETED)

    async def call(self, verb: str, body: Reply, absent: tuple[int, ...] = ()) -> Reply:
        """A call of JetStream's API. The error codes in `absent` give an empty reply."""
        return await self._persist(partial(_unless, absent, partial(self._api, verb, body)))

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Every attempt is safe to repeat."""
        if self._outage is not None:
            await asyncio.wait([self._checking()], timeout=_PAUSE_SECONDS)
        began, silences = time.monotonic(), 0
        while (outage := self._outage) is None:
            try:
                await self._open()
                return await attempt()
            except _FAILURES as failure:
                if self._is_open and _is_full(failure):
                    # No outage: what is stored can still be read, and deleted.
                    raise self._logged(self._unavailable(f"it cannot write: {failure}. {_IF_FULL}")) from None
                if isinstance(failure, nats.errors.NoRespondersError) or _is_missing(failure):
                    # NATS came back without its data, or without JetStream.
                    self._is_open = False
                silences = silences + 1 if isinstance(failure, _Silence) else 0
                is_lone_server = self.bus.client.is_connected and not self.bus.client.is_on_a_cluster
                is_stuck = silences >= _SILENCES_OF_A_STUCK_SERVER and is_lone_server
                if is_stuck or time.monotonic() - began > _RETRY_SECONDS:
                    self._give_up(failure)
                else:
                    await self._leave_server_if_failing_since(began)
                    await asyncio.sleep(_PAUSE_SECONDS)
            except ApiError as error:
                self._give_up(error)
        # A copy, since one that is raised gathers a traceback, which holds its request.
        raise ApiError(outage.status, outage.message, code=outage.code, retry_after=outage.retry_after)

    async def _leave_server_if_failing_since(self, began: float) -> None:
        """A server that is cut off from its cluster, or whose disk is stuck, keeps its clients."""
        now, client = time.monotonic(), self.bus.client
        if client.is_on_a_cluster and now - max(began, self._moved_at) > _SECONDS_ON_A_FAILING_SERVER:
            self._moved_at = now
            await client.force_reconnect()

    def _give_up(self, failure: Exception) -> None:
        error = failure if isinstance(failure, ApiError) else self._unavailable(str(failure) or "it is slow")
        error.__traceback__ = error.__context__ = None
        self._is_open, self._outage, self._failed_at = False, self._logged(error), time.monotonic()

    def _unavailable(self, cause: str) -> ApiError:
        message = f"The {self._purpose.title} (NATS JetStream) is unavailable: {cause}"
        return unavailable(message, "store_unavailable")

    def _logged(self, error: ApiError) -> ApiError:
        if error.message != self._last_problem:
            self._last_problem = error.message
            logger.warning("%s", error.message)
        return error

    def _checking(self) -> asyncio.Task[None]:
        if self._check is None or self._check.done():
            self._check = asyncio.create_task(self._try_to_open())
        return self._check

    async def _try_to_open(self) -> None:
        if self._outage is None:
            with contextlib.suppress(ApiError):
                await self.require()
            return
        try:
            await self._open()
        except ApiError as error:
            self._give_up(error)
        except _FAILURES as failure:
            # A stuck server drops the connection now and then, which must not hide the first cause.
            if not (isinstance(failure, ConnectionError) and self._outage.status == 503):
                self._give_up(failure)
            await self._leave_server_if_failing_since(0)

    async def _open(self) -> None:
        if self._is_open:
            return
        if not self._wanted_bytes:
            raise store_disabled(f"{self._purpose.option} is 0", self._purpose)
        # With a limit, since each of many waiters could otherwise take its turn at timing out.
        async with asyncio.timeout(2 * _REQUEST_SECONDS), self._opening:
            if not self._is_open:
                await self._provide()
                if self._outage is not None:
                    logger.info("The %s is available again", self._purpose.title)
                self._is_open = self._was_open = True
                self._outage, self._last_problem = None, ""

    async def _provide(self) -> None:
        config = {
            "name": self.name,
            "subjects": [f"{self.prefix}.>"],
            "storage": "file",
            "discard": "old",
            "max_msgs_per_subject": self._purpose.messages_per_subject,
            # It must never exceed `max_age`, which a later start may shorten.
            "duplicate_window": 10**9,
            **self._purpose.config,
        }
        option = self._purpose.option or "its usual size"
        try:
            size = await provide(self._api, config, self._max_age, self._wanted_bytes)
        except (Refusal, nats.errors.NoRespondersError) as failure:
            if isinstance(failure, Refusal) and failure.code not in _NOT_ENABLED:
                if not failure.is_for_size:
                    raise
                cause = f"JetStream has no room for {option}, nor for {SMALLEST} bytes ({failure})"
                raise self._unavailable(f"{cause}. Give it more disk, or raise its max_file_store") from None
            if self._was_open:
                raise self._unavailable(f"NATS has turned JetStream off. {_IF_FULL}") from None
            cause = "NATS runs without JetStream. Start it with --jetstream"
            purpose = self._purpose
            raise store_disabled(cause, purpose) if purpose.when_off else self._unavailable(cause) from None
        if size < self._wanted_bytes and size != self.max_bytes:
            text = "The %s takes %d bytes, since JetStream has no room for %s (%d)"
            logger.warning(text, self._purpose.title, size, option, self._wanted_bytes)
        self.max_bytes = size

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
                    raise _Silence(f"NATS does not answer. {_IF_FULL}")
            finally:
                request.cancel()
        reply: Reply = orjson.loads(request.result().data)
        if "error" in reply:
            raise Refusal(reply["error"])
        return reply


async def _unless(codes: tuple[int, ...], attempt: Callable[[], Awaitable[Reply]]) -> Reply:
    try:
        return await attempt()
    except Refusal as refusal:
        if refusal.code in codes:
            return {}
        raise


def _is_missing(failure: Exception) -> bool:
    return isinstance(failure, Refusal) and failure.code == STREAM_NOT_FOUND


def _is_full(failure: Exception) -> bool:
    """A store that is closed belongs to a server that is stopping, or handing the stream to another."""
    if not isinstance(failure, Refusal):
        return False
    return failure.code in _LIMIT_REACHED or (failure.code == _WRITE_FAILED and "closed" not in str(failure))
