"""The connection to real NATS servers."""

import asyncio

import pytest

from tests.support.processes import DEADLINE_SECONDS
from tokenbus_protocol.messages import CardReply
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.process.settings import BusSettings


async def test_data_that_a_silent_server_never_takes_does_not_hold_up_the_move_to_another(cluster):
    servers = {each.nats_port: each.nats for each in (cluster(), cluster())}
    bus = Bus(BusSettings(nats=",".join(server.url for server in servers.values())), "test")
    moved = asyncio.Event()
    bus.on_reconnect = moved.set
    await bus.connect()
    silent = bus.client.connected_url.port
    servers[silent].freeze()
    # More than the kernel's buffers hold.
    bus.send("nobody", CardReply(bytes(32 * 2**20)))
    try:
        async with asyncio.timeout(DEADLINE_SECONDS / 4):
            await moved.wait()
        assert bus.client.connected_url.port != silent
    finally:
        await bus.close()


@pytest.mark.parametrize("is_listening", [False, True])
async def test_connecting_ends_at_whatever_moment_it_is_cancelled(cluster, is_listening):
    """Otherwise a command never gives up, or a process never stops."""
    settings = BusSettings(nats=cluster(nats=is_listening).nats_url)

    async def connect_and_stay(bus):
        await bus.connect()
        await asyncio.Event().wait()

    for turns in range(60):
        bus = Bus(settings, "test")
        task = asyncio.create_task(connect_and_stay(bus))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=DEADLINE_SECONDS / 10)
        assert task.cancelled(), f"after {turns} turns of the loop"
        await bus.close()
