"""The NATS connection, made to behave like a lossy wire: sends never block, and it reconnects for ever."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

import nats.errors

from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.framing import Assembler, to_frames
from tokenbus_protocol.messages import Message
from tokenbus_protocol.process.bus_access import connect_options, without_credentials
from tokenbus_protocol.process.nats_client import DirectClient, Receiver, end_if_cancelled
from tokenbus_protocol.process.settings import BusSettings
from tokenbus_protocol.subjects import Subjects

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_SAME_WARNING = 10.0
_RENEWAL_SECONDS = 0.5
_NO_RESPONDERS = b"NATS/1.0 503"


class Bus:
    def __init__(self, settings: BusSettings, name: str, *, label: str = "NATS") -> None:
        """The server knows the connection by `name`, and the log by `label`."""
        self.subjects = Subjects(settings.namespace)
        self.client = DirectClient()
        self.address = without_credentials(settings.nats)
        self.on_reconnect: Callable[[], None] = lambda: None
        self._access = connect_options(settings)
        self._subscriptions: list[tuple[str, Receiver]] = []
        # The client's own task, which has ended if it is not trying any more.
        self._reconnecting: asyncio.Task[object] | None = None
        self._name = name
        self._label = label
        self._renewing: asyncio.Task[None] | None = None
        # Recent problems, and when each was logged. A refusal shows now as itself, now as a reset.
        self.problems: dict[str, float] = {}
        self.malformed_messages = 0
        self._malformed_warning_at = 0.0

    async def connect(self) -> None:
        """Returns once connected, however long the server takes to appear."""
        await self._open()
        self._renewing = asyncio.create_task(self._renew_for_ever())
        logger.info("Connected to %s at %s, namespace %s", self._label, self.address, self.subjects.namespace)

    async def _open(self) -> None:
        try:
            await self.client.connect(
                **self._access,
                name=self._name,
                max_reconnect_attempts=-1,
                reconnect_time_wait=0.2,  # type: ignore[arg-type]
                ping_interval=1,
                max_outstanding_pings=3,
                # What was sent during an outage is stale afterwards, so it is not kept.
                pending_size=0,
                error_cb=self._warn,
                disconnected_cb=self._disconnected,
                reconnected_cb=self._reconnected,
            )
        except (nats.errors.Error, ValueError, PermissionError) as error:
            raise StartupError(f"Cannot use NATS at {self.address}: {error}") from None
        end_if_cancelled()

    async def subscribe(
        self,
        subject: str,
        on_message: Callable[[Message], None],
        on_bounce: Callable[[str], None] | None = None,
    ) -> None:
        assembler = Assembler(on_malformed=lambda cause: self._note_malformed(subject, cause))

        def deliver(sent_to: bytes, data: bytes, headers: bytes | None) -> None:
            try:
                if data or not (headers and headers.startswith(_NO_RESPONDERS)):
                    if (message := assembler.feed(data)) is not None:
                        on_message(message)
                elif on_bounce:
                    on_bounce(sent_to.decode())
            except Exception:
                logger.exception("Failed to handle a message on %s", subject)

        self._subscriptions.append((subject, deliver))
        # A client that has given up is replaced, and the new one gets the subscription.
        with contextlib.suppress(nats.errors.ConnectionClosedError):
            await self.client.receive(subject, deliver)

    async def unsubscribe(self, subject: str) -> None:
        self._subscriptions = [each for each in self._subscriptions if each[0] != subject]
        with contextlib.suppress(nats.errors.Error):
            await self.client.stop_receiving(subject)

    def send(self, subject: str, message: Message, bounce: str = "") -> None:
        if not self.client.is_connected:
            return
        # Both hold ids that came over the bus, and NATS would read white space in them as its own syntax.
        if " " in (names := subject + bounce) or not names.isprintable():
            self._note_malformed(self.subjects.namespace, f"it names the subject {subject}")
            return
        for frame in to_frames(message, self.client.max_payload):
            self.client.publish_soon(subject, frame, bounce)

    async def close(self) -> None:
        """Deliver what is queued, if the server takes it soon."""
        if self._renewing is None:
            return
        self._renewing.cancel()
        closing = asyncio.create_task(self._flush_and_close())
        # Not a timeout: against a frozen server the client swallows cancellation.
        await asyncio.wait([closing], timeout=2)

    async def _flush_and_close(self) -> None:
        with contextlib.suppress(nats.errors.Error, OSError):
            if self.client.is_connected:
                await self.client.flush(timeout=1)
            await self.client.close()

    async def _warn(self, error: BaseException) -> None:
        text, now = str(error) or type(error).__name__, time.monotonic()
        since = now - _SECONDS_BETWEEN_SAME_WARNING
        self.problems = {problem: logged for problem, logged in self.problems.items() if logged > since}
        if text not in self.problems:
            self.problems[text] = now
            logger.warning("%s at %s: %s", self._label, self.address, text)

    def _note_malformed(self, subject: str, cause: str) -> None:
        """Not through `_warn`: the sender chooses the cause, and so could fill the log with new ones."""
        self.malformed_messages += 1
        if (now := time.monotonic()) >= self._malformed_warning_at:
            self._malformed_warning_at = now + _SECONDS_BETWEEN_SAME_WARNING
            count = self.malformed_messages
            logger.warning("Dropped a malformed message on %s (%d so far): %.200r", subject, count, cause)

    async def _disconnected(self) -> None:
        if not self.client.is_closed:
            self._reconnecting = asyncio.current_task()
            logger.warning("Lost the connection to %s; reconnecting", self._label)

    async def _renew_for_ever(self) -> None:
        """Polls, since a client that gives up does not always get as far as its callbacks."""
        cause: BaseException | None = None
        while True:
            await asyncio.sleep(_RENEWAL_SECONDS)
            if cause := cause or self._why_given_up():
                await self._warn(cause)
                try:
                    await self._renew()
                    cause = None
                except (StartupError, nats.errors.Error, OSError) as error:
                    cause = error

    def _why_given_up(self) -> BaseException | None:
        """An error from the server ends a client, and so does a local one, like an unreadable .creds file."""
        if self.client.is_closed:
            return self.client.last_error or nats.errors.ConnectionClosedError()
        task = self._reconnecting
        return task.exception() if task is not None and task.done() and not task.cancelled() else None

    async def _renew(self) -> None:
        with contextlib.suppress(nats.errors.Error, OSError):
            await self.client.close()
        self.client, self._reconnecting = DirectClient(), None
        await self._open()
        for subject, deliver in self._subscriptions[:]:
            await self.client.receive(subject, deliver)
        await self._reconnected()

    async def _reconnected(self) -> None:
        logger.info("Reconnected to %s", self._label)
        self.on_reconnect()
