import asyncio

import pytest

from tokenbus_frontend.edge.cors import Cors
from tokenbus_frontend.edge.gate import Gate
from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.errors import StartupError


@pytest.mark.parametrize(
    ("host", "warns"),
    [("127.0.0.1", False), ("::1", False), ("localhost", False), ("0.0.0.0", True), ("", True)],
)
async def test_listening_beyond_loopback_without_keys_is_warned_of(host, warns, caplog):
    settings = FrontendSettings(host=host)
    await Gate(settings, Fleet(settings)).run()
    assert ("without --api-keys" in caplog.text) == warns


@pytest.mark.parametrize(
    ("given", "allowed"),
    [("*", b"*"), ("HTTPS://a.example:443/", b"https://a.example"), ("http://a.example", None)],
)
def test_an_origin_is_compared_as_browsers_spell_it(given, allowed):
    visit = Visit("/", {"headers": [(b"origin", b"https://a.example")]})
    Cors([given]).add_headers(visit)
    assert dict(visit.reply_headers).get(b"access-control-allow-origin") == allowed


@pytest.mark.parametrize("given", ["a.example", "https://a.example/app", "https://*.example"])
def test_an_origin_that_could_never_match_stops_the_start(given):
    with pytest.raises(StartupError, match="--cors-origin"):
        Cors([given])


@pytest.mark.parametrize("options", [{"api_key": ("a", " ")}, {"api_key": ("a",), "api_keys": "file"}])
def test_a_blank_key_or_one_beside_a_key_file_stops_the_start(options, tmp_path):
    if "api_keys" in options:
        (tmp_path / "file").touch()
        options = options | {"api_keys": tmp_path / "file"}
    settings = FrontendSettings(**options)
    with pytest.raises(StartupError, match=r"--api-key\b(?!s)"):
        Gate(settings, Fleet(settings))


async def test_a_flood_that_waits_for_a_first_worker_leaves_room_for_another_key():
    fleet = Fleet(FrontendSettings(max_queue=4))
    owners = ["flood"] * 6 + ["quiet"]
    waits = [asyncio.create_task(fleet.find("smol", float("inf"), owner)) for owner in owners]
    while sum(wait.done() for wait in waits) < 3:
        await asyncio.sleep(0.01)
    assert [wait.exception().status for wait in waits if wait.done()] == [503] * 3
    assert not waits[-1].done()
    for wait in waits:
        wait.cancel()
