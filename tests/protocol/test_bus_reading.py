"""Messages take a short way from the socket when they can, and must keep their order."""

import asyncio
import random
from types import SimpleNamespace

import pytest

from tokenbus_protocol.process.nats_client import DirectClient


@pytest.mark.parametrize("seed", range(30))
async def test_every_message_arrives_whole_and_in_order_however_the_bytes_are_cut(seed):
    chance, client, reader, received = random.Random(seed), DirectClient(), asyncio.StreamReader(), []
    client._transport = SimpleNamespace(_io_reader=reader, at_eof=reader.at_eof, read=reader.read)
    client._receivers[1] = lambda subject, data, headers: received.append((subject, data, headers))
    reading = asyncio.create_task(client._read_loop())
    await asyncio.sleep(0)
    sent, wire = [], b""
    for number in range(60):
        data = chance.choice([b"", b"%d" % number, b"MSG a 1 1\r\nx\r\n" * 3])
        headers = chance.choice([None, None, None, b"NATS/1.0 503\r\n\r\n"])
        if headers:
            wire += b"HMSG a.b 1 %d %d\r\n%b%b\r\n" % (len(headers), len(headers + data), headers, data)
        else:
            wire += b"MSG a.b 1 %b%d\r\n%b\r\n" % (chance.choice([b"", b"re.7 ", b"7 "]), len(data), data)
        wire += chance.choice([b"", b"", b"+OK\r\n"])
        sent.append((b"a.b", data, headers))
    while wire:
        # Also just where a payload that looks like a message begins.
        cut = chance.choice([chance.randint(1, 80), wire.find(b"\nMSG") + 1]) or len(wire)
        reader.feed_data(wire[:cut])
        wire = wire[cut:]
        if chance.random() < 0.7:
            await asyncio.sleep(0)
    await asyncio.sleep(0)
    reading.cancel()
    assert received == sent
