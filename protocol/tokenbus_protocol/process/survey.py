"""Ask who is on the bus."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.messages import Heartbeat, Hello, Message
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.process.settings import BusSettings

_CONNECT_SECONDS = 3.0
_LISTEN_SECONDS = 0.5


@contextlib.asynccontextmanager
async def connected(settings: BusSettings, name: str) -> AsyncIterator[Bus]:
    """For a command, which does not wait for NATS to appear."""
    bus = Bus(settings, name)
    try:
        await asyncio.wait_for(bus.connect(), _CONNECT_SECONDS)
    except TimeoutError:
        causes = "; ".join(bus.problems) or "no answer"
        raise StartupError(f"Cannot reach NATS at {bus.address}: {causes}") from None
    try:
        yield bus
    finally:
        await bus.close()


async def survey(settings: BusSettings) -> list[Heartbeat]:
    """The latest heartbeat of every worker that answers."""
    heartbeats: dict[str, Heartbeat] = {}

    def note(message: Message) -> None:
        if isinstance(message, Heartbeat):
            heartbeats[message.worker] = message

    async with connected(settings, "tokenbus status") as bus:
        await bus.subscribe(bus.subjects.heartbeats, note)
        bus.send(bus.subjects.hello, Hello())
        await asyncio.sleep(_LISTEN_SECONDS)
    return sorted(heartbeats.values(), key=lambda heartbeat: (heartbeat.names, heartbeat.worker))
