import asyncio

import pytest
from starlette.requests import ClientDisconnect
from uvicorn.protocols.http.flow_control import FlowControl

from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.hang_up import HangUpWatch
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.http.writer import Writer


class Transport:
    def __init__(self):
        self.writes, self.closed = [], False

    def write(self, data):
        assert not self.closed
        self.writes.append(data)

    def close(self):
        self.closed = True

    def is_closing(self):
        return self.closed


def connect():
    transport = Transport()
    return Connection(transport, FlowControl(transport)), transport


async def test_the_writes_of_one_turn_are_joined_for_each_client():
    (first, first_wire), (second, second_wire) = connect(), connect()
    for connection, data in ((first, b"a"), (second, b"x"), (first, b"b")):
        connection.write(data)
    await asyncio.sleep(0)
    first.write(b"c")
    await asyncio.sleep(0)
    assert (first_wire.writes, second_wire.writes) == ([b"ab", b"c"], [b"x"])


async def test_closing_sends_what_is_held_and_does_not_keep_others_from_theirs():
    (closed, closed_wire), (other, other_wire) = connect(), connect()
    closed.write(b"last")
    closed.close()
    closed.write(b"late")
    other.write(b"x")
    await asyncio.sleep(0)
    assert (closed_wire.writes, other_wire.writes) == ([b"last"], [b"x"])


async def test_a_writer_waits_for_a_client_that_is_behind():
    connection, wire = connect()
    writer = Writer(None, Visit("/", {"state": {"connection": connection}}))
    assert writer.write_now(b"a")
    connection.flow.pause_writing()
    assert not writer.write_now(b"b" * 16)
    draining = asyncio.create_task(writer.drain())
    await asyncio.sleep(0)
    assert not draining.done()
    connection.flow.resume_writing()
    await draining
    assert wire.writes == [b"1\r\na\r\n10\r\n" + b"b" * 16 + b"\r\n"]


async def test_no_work_begins_for_a_client_that_has_already_gone():
    connection, _ = connect()
    connection.is_lost = True
    with pytest.raises(ClientDisconnect), HangUpWatch(connection):
        pytest.fail("the block ran")
