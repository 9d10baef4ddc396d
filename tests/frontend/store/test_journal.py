"""Journals against a real NATS server, whose messages hold 32 KiB of an entry."""

import secrets

import pytest

from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_frontend.store.journal import Journal, Superseded
from tokenbus_frontend.store.journals import JOURNALS
from tokenbus_frontend.store.stream import Stream
from tokenbus_protocol.process.bus import Bus

LARGE = bytes(range(256)) * 400


@pytest.fixture
async def stream(jetstream):
    bus = Bus(FrontendSettings(nats=jetstream.nats_url, namespace=secrets.token_hex(4)), "test")
    await bus.connect()
    yield Stream(bus, 0, 2**22, JOURNALS)
    await bus.close()


def opened(stream):
    return Journal(stream, "owner.name", str)


async def read(journal):
    return [entry async for entry in journal.entries()]


async def test_a_writer_that_was_overtaken_cannot_write_even_the_same_entry(stream):
    old, new = opened(stream), opened(stream)
    await old.append("one", LARGE)
    assert await read(new) == [LARGE]
    await new.append("two", b"same")
    with pytest.raises(Superseded):
        await old.append("two", b"same")
    assert await read(opened(stream)) == [LARGE, b"same"]


async def test_an_entry_whose_writer_died_in_the_middle_never_counts(stream, monkeypatch):
    dying, publish, calls = opened(stream), stream.publish_after, []
    await dying.append("one", b"whole")

    async def die_at_the_third(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise ConnectionError
        return await publish(*arguments)

    monkeypatch.setattr(stream, "publish_after", die_at_the_third)
    with pytest.raises(ConnectionError):
        await dying.append("torn", LARGE)
    successor, reader, poller = opened(stream), opened(stream), opened(stream)
    assert await read(successor) == await read(reader) == [b"whole"]
    assert await poller.skip_to_end()
    assert successor.state == poller.state == "one"
    await successor.append("two", LARGE[::-1])
    assert await read(reader) == [LARGE[::-1]]
    assert await read(opened(stream)) == [b"whole", LARGE[::-1]]


async def test_a_write_that_is_sent_again_for_lack_of_an_answer_counts_once(stream, monkeypatch):
    publish = stream.publish_after

    async def twice(*arguments):
        await publish(*arguments)
        return await publish(*arguments)

    monkeypatch.setattr(stream, "publish_after", twice)
    await opened(stream).append("one", LARGE)
    assert await read(opened(stream)) == [LARGE]


async def test_a_later_format_is_refused_by_name(stream):
    await stream.publish("owner.name", b"\x02")
    with pytest.raises(ApiError, match="format 2, by a newer release"):
        await opened(stream).skip_to_end()
