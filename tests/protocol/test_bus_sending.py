"""A bus must go on sending after its connection has closed under it."""

import asyncio

import uvloop

from tokenbus_protocol.messages import Hello
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.process.settings import BusSettings


def test_sends_that_meet_a_closed_socket_do_not_end_all_sending(cluster):
    async def scene(url):
        bus, heard = Bus(BusSettings(nats=url), "test"), asyncio.Event()
        await bus.connect()
        await bus.subscribe(bus.subjects.hello, lambda message: heard.set())
        await bus.client.flush()
        # The moment after a server's end: the socket is closed, and the client's reader has yet to see it.
        bus.client._reading_task.cancel()
        await asyncio.sleep(0)
        bus.client._transport._io_writer.transport.abort()
        await asyncio.sleep(0.01)
        for _ in range(3):
            bus.send(bus.subjects.heartbeats, Hello())
            await asyncio.sleep(0.01)
        await bus.client._process_op_err(EOFError())
        for _ in range(100):
            bus.send(bus.subjects.hello, Hello())
            await asyncio.sleep(0.1)
            if heard.is_set():
                break
        was_heard = heard.is_set()
        await bus.close()
        return was_heard

    # uvloop's sockets raise RuntimeError once closed, where asyncio's drop the data.
    assert uvloop.run(scene(cluster().nats_url))
