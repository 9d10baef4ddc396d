"""What a WebSocket holds for a client that sends too much or reads too little."""

import asyncio
from unittest.mock import Mock

from uvicorn.protocols.http.flow_control import FlowControl
from websockets.frames import Frame, Opcode

from tokenbus_frontend.dialects.responses.websocket import Turn
from tokenbus_frontend.dialects.responses.websocket_memory import Memory
from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.http.websocket import WebSocket


def connect():
    transport = Mock(**{"is_closing.return_value": False})
    connection = Connection(transport, FlowControl(transport))
    return WebSocket(connection, 10_000, 60), connection, transport


def frame(opcode, data=b""):
    return Frame(opcode, data).serialize(mask=True)


async def test_a_turn_waits_for_a_client_that_is_behind():
    socket, connection, _ = connect()
    turn = Turn(socket, Memory(0), Visit("/"), b"")
    assert turn.write_now(b"data: {}\n\n")
    connection.flow.pause_writing()
    assert not turn.write_now(b"data: {}\n\n")
    draining = asyncio.create_task(turn.drain())
    await asyncio.sleep(0)
    assert not draining.done()
    connection.flow.resume_writing()
    await draining


async def test_reading_stops_while_too_many_messages_wait():
    socket, connection, transport = connect()
    socket.feed(frame(Opcode.TEXT) * 9)
    transport.pause_reading.assert_not_called()
    socket.feed(frame(Opcode.TEXT) * 2)
    transport.pause_reading.assert_called()
    transport.reset_mock()
    socket.take_message()
    connection.resume_reading()
    transport.resume_reading.assert_not_called()
    socket.take_message()
    transport.resume_reading.assert_called()


async def test_a_client_that_pings_and_never_reads_is_dropped():
    socket, connection, transport = connect()
    pings = frame(Opcode.PING, b"x" * 100) * 1000
    socket.feed(pings)
    transport.abort.assert_not_called()
    connection.flow.pause_writing()
    socket.feed(pings)
    transport.abort.assert_called()


def test_all_lanes_share_one_limit_and_the_oldest_is_forgotten_first():
    memory = Memory(1000)
    for lane in "abac":
        memory.keep(lane, f"resp_{lane}", [{"text": "x" * 400}], ())
    assert [lane for lane in "abc" if memory.find(f"resp_{lane}")] == ["a", "c"]
    for lane in map(str, range(33)):
        memory.keep(lane, lane, [], ())
    assert (memory.find("0"), memory.find("1").items) == (None, [])
