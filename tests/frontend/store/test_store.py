"""The store against real NATS servers."""

import asyncio
import base64
import json
import random
import secrets
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.processes import free_port
from tokenbus.up.nats_binary import find_nats_server
from tokenbus_frontend.dialects.responses.create import parse_response
from tokenbus_frontend.request import Message, ToolCall
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_frontend.store import records, stream
from tokenbus_frontend.store.responses import History, ResponseStore
from tokenbus_protocol.process.bus import Bus

VERSION_1 = Path(__file__).with_name("version_1.json")


@pytest.fixture
async def connect(jetstream):
    buses, namespace = [], secrets.token_hex(4)

    async def connect(nats=jetstream.nats_url, store_max_bytes=2**24, **options):
        settings = FrontendSettings(
            nats=nats, namespace=namespace, store_max_bytes=store_max_bytes, **options
        )
        buses.append(Bus(settings, "test"))
        await buses[-1].connect()
        return ResponseStore(settings, buses[-1])

    yield connect
    for bus in buses:
        await bus.close()


def noise(seed, size=500):
    return random.Random(seed).randbytes(size).hex()


async def say(store, id, after=None, size=500, owner=""):
    history = History()
    if after is not None:
        history = await store.history(owner, after)
        await store.mark_continued(owner, after)
    await store.save(owner, {"id": id}, [{"text": noise(id, size)}], [], history)


async def ids(store, id):
    return [turn.id for turn in (await store.history("", id)).turns]


async def info(store):
    return await store.stream.call("INFO", {})


async def refusal(attempt):
    with pytest.raises(ApiError) as caught:
        await attempt
    return caught.value.status, caught.value.code


async def test_space_grows_linearly_with_a_conversation(connect):
    store, sizes = await connect(), []
    for turn in range(64):
        await say(store, str(turn), str(turn - 1) if turn else None)
        sizes.append((await info(store))["state"]["bytes"])
    assert sizes[63] < 2.1 * sizes[31] < 4.4 * sizes[15]
    assert await ids(store, "63") == [str(turn) for turn in range(64)]


def test_thousand_turns_load_in_a_dozen_rounds():
    turns = []
    for depth in range(1000):
        turns.append(records.Turn(str(depth), depth, records.links_after(turns), [], []))
    for turn in turns:
        rounds = 0
        while turn.links:
            turn, rounds = turns[int(turn.links[0])], rounds + 1
        assert (turn.depth, rounds <= 12) == (0, True)


async def test_branches_do_not_see_each_other(connect):
    store = await connect()
    for id, after in (("root", None), ("left", "root"), ("right", "root"), ("tip", "left")):
        await say(store, id, after)
    assert (await ids(store, "tip"), await ids(store, "right")) == (
        ["root", "left", "tip"],
        ["root", "right"],
    )


async def test_item_larger_than_max_payload_is_kept_whole_and_deleted_whole(connect):
    store = await connect()
    await say(store, "big", size=500_000)
    assert (await store.turn("", "big")).input == [{"text": noise("big", 500_000)}]
    await store.delete("", "big")
    assert (await info(store))["state"]["messages"] == 0


async def test_another_owners_response_is_not_found(connect):
    store = await connect()
    await say(store, "mine", owner="ann")
    for attempt in (store.response, store.history, store.turn, store.delete):
        assert await refusal(attempt("bob", "mine")) == (404, "response_not_found")
    assert await store.response("ann", "mine") == {"id": "mine"}


async def test_old_turns_are_renewed_by_use_while_their_responses_expire(connect, monkeypatch):
    store, now = await connect(store_expiry_seconds=1000), time.time()
    await say(store, "first")
    before = (await store.history("", "first")).blobs[0]
    monkeypatch.setattr(time, "time", lambda: now + 700)
    await say(store, "second", "first")
    assert (await store.history("", "second")).blobs[0].sequences > before.sequences
    monkeypatch.setattr(time, "time", lambda: now + 1400)
    assert await refusal(store.response("", "first")) == (404, "response_not_found")


async def test_size_cap_evicts_idle_responses_and_spares_a_conversation_in_use(connect):
    store = await connect(store_max_bytes=100_000)
    for turn in range(12):
        await say(store, str(turn), str(turn - 1) if turn else None)
        for other in range(20):
            await say(store, f"idle {turn} {other}")
    assert (await info(store))["state"]["bytes"] <= 100_000
    assert await refusal(store.response("", "idle 0 0")) == (404, "response_not_found")
    assert await ids(store, "11") == [str(turn) for turn in range(12)]
    assert await refusal(say(store, "huge", size=50_000)) == (413, "too_large_to_store")


async def test_a_key_that_floods_the_store_pushes_out_only_its_own(connect):
    stores = [await connect(store_max_bytes=300_000) for _ in range(2)]
    for number in range(10):
        await say(stores[0], f"light {number}", owner="light")
    for turn in range(12):
        await say(stores[0], str(turn), str(turn - 1) if turn else None, owner="noisy")
        await asyncio.gather(
            *[say(stores[at % 2], f"{turn} {at}", size=5000, owner="noisy") for at in range(12)]
        )
    assert await refusal(stores[1].response("noisy", "0 0")) == (404, "response_not_found")
    assert len((await stores[1].history("noisy", "11")).turns) == 12
    await say(stores[1], "light 10", owner="light")
    for number in range(11):
        assert len((await stores[1].history("light", f"light {number}")).turns) == 1


async def test_records_of_no_key_give_way_to_those_of_keys(connect):
    store = await connect(store_max_bytes=100_000)
    for number in range(20):
        await say(store, f"old {number}", size=5000)
    for number in range(4):
        await say(store, f"new {number}", size=5000, owner="ann")
    assert await store.response("ann", "new 0") == {"id": "new 0"}


async def test_lost_turn_is_an_error_and_never_a_shorter_history(connect):
    store = await connect()
    await say(store, "first")
    await say(store, "second", "first")
    await store.stream.call("MSG.DELETE", {"seq": 1})
    assert await refusal(store.history("", "second")) == (404, "conversation_incomplete")


async def test_limits_can_change_between_starts(connect):
    await say(await connect(), "kept")
    store = await connect(store_expiry_seconds=100, store_max_bytes=2**20)
    assert await ids(store, "kept") == ["kept"]
    config = (await info(store))["config"]
    assert (config["max_age"], config["max_bytes"]) == (150 * 10**9, 2**20)
    assert await refusal((await connect(store_max_bytes=0)).response("", "kept")) == (400, "store_disabled")


async def test_version_1_opens(connect):
    store, fixture = await connect(), json.loads(VERSION_1.read_text())
    for key, data in fixture["messages"].items():
        await store.stream.publish(key, base64.b64decode(data))
    assert await store.response("", fixture["response"]["id"]) == fixture["response"]
    call = parse_response({"previous_response_id": fixture["response"]["id"], "store": False})
    await call.resolve(SimpleNamespace(store=store, visit=SimpleNamespace(owner="")))
    assert call.request.prompts[0].messages == [
        Message("user", ["Weather?"]),
        Message("assistant", [], "Hm.", [ToolCall("call_1", "weather", '{"city": "Paris"}')]),
        Message("tool", ["Sun"], tool_call_id="call_1"),
        Message("assistant", ["Sunny."]),
    ]


def test_newer_format_is_named_and_not_guessed_at():
    with pytest.raises(ApiError, match="newer release"):
        records.unpack(b"\xff", dict)


async def test_saving_outlasts_a_restart_but_not_a_long_outage(connect, cluster, monkeypatch):
    own = cluster(jetstream=True)
    store = await connect(own.nats_url)
    await say(store, "before")
    own.stop_nats()
    await asyncio.gather(say(store, "during"), asyncio.to_thread(own.start_nats))
    assert (await ids(store, "before"), await ids(store, "during")) == (["before"], ["during"])

    bodies = [{"input": "Hi"}, {"input": "Hi", "store": True}]
    unasked, asked = [parse_response(body).encoder.args[0] for body in bodies]
    await asyncio.gather(unasked.reserve(store, ""), asked.reserve(store, ""))
    own.stop_nats()
    monkeypatch.setattr(stream, "_RETRY_SECONDS", 0.1)
    await unasked.save({"id": "unasked", "output": []})
    assert not unasked.is_stored
    assert await refusal(asked.save({"id": "asked", "output": []})) == (503, "store_unavailable")


async def test_cluster_of_three_survives_the_loss_of_its_leader(connect, cluster, monkeypatch):
    monkeypatch.setattr(stream, "_RETRY_SECONDS", 120)
    own, servers = cluster(nats=False), {}
    ports = {name: (free_port(), free_port()) for name in "abc"}
    routes = ",".join(f"nats://127.0.0.1:{route}" for _, route in ports.values())
    for name, (port, route) in ports.items():
        arguments = ["--name", name, "--addr", "127.0.0.1", "--port", port, "--store_dir", own.folder / name]
        arguments += ["--cluster_name", "three", "--cluster", f"nats://127.0.0.1:{route}", "--routes", routes]
        servers[name] = own.spawn("nats", find_nats_server(), "--jetstream", *arguments)
    async with asyncio.timeout(120):
        # While the cluster forms there may be fewer replicas, which the next start of a frontend mends.
        while True:
            store = await connect(",".join(f"127.0.0.1:{port}" for port, _ in ports.values()))
            await say(store, "before")
            before = await info(store)
            if [follower["current"] for follower in before["cluster"].get("replicas", ())] == [True, True]:
                break
            await asyncio.sleep(0.2)
    servers[before["cluster"]["leader"]].kill()
    await say(store, "after", "before")
    assert await ids(store, "after") == ["before", "after"]
