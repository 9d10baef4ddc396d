import asyncio
import logging
import threading

import pytest

from tests.support.keys import entry, secret_of
from tokenbus_frontend.edge.key_file import KeyFile
from tokenbus_frontend.edge.keys import Key, digest_of, parse_keys
from tokenbus_protocol.errors import StartupError

# As the first release documented it. Never change this text: operators keep such files.
FIRST_FORMAT = """
[keys.team-a]
sha256 = "2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b"  # of the key
models = ["smol"]
requests_per_minute = 600
tokens_per_minute = 200000
max_concurrent = 32
"""
SECRET = secret_of("pasted")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "keys.toml"
    path.write_text(entry("old"))
    return path


def names_after(file, looks=3):
    for _ in range(looks):
        file.look()
    return [key.name for key in file.keys.values()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_first_format_loads_however_it_was_saved(encoding, newline):
    keys = parse_keys(FIRST_FORMAT.replace("\n", newline).encode(encoding))
    assert keys == {digest_of(b"secret"): Key("team-a", frozenset({"smol"}), 600, 200000, 32)}


@pytest.mark.parametrize("content", [b"", b"# nobody yet\n", b"[keys]\n"])
def test_a_file_may_have_no_keys(content):
    assert parse_keys(content) == {}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (entry("a", request_per_minute=5), "key 'a': 'request_per_minute' .* mean `requests_per_minute`"),
        (entry("a", max_concurrent=0), "key 'a': `max_concurrent` must be a whole number"),
        (entry("a", max_concurrent=True), "`max_concurrent` must be a whole number"),
        (entry("a", tokens_per_minute=SECRET), "`tokens_per_minute` must be a whole number"),
        (entry("a", models=SECRET), "`models` must be a list"),
        (entry("a", sha256=SECRET), "key 'a': `sha256` must be"),
        (entry("a", key=SECRET), "'key' is not a known field"),
        (entry("a", **{SECRET: 1}), "is not a known field"),
        (entry("a") + entry("b", secret_of("a")), "key 'b': has the same `sha256` as key 'a'"),
        (entry(SECRET), "its name is a key"),
        (entry("a\nb"), "printable"),
        (entry(SECRET) * 2, "not valid TOML.*line 3"),
        (f"[keys.a]\nsha256 = {SECRET}", "not valid TOML.*line 2"),
        (f'[keys]\na = "{SECRET}"', "key 'a': must be a table"),
        (f"{SECRET} = 1", "out of place"),
        ("[keys.a]", "key 'a': `sha256` must be"),
        ("[keys.a.b]", "needs quotes"),
        ("[[keys]]", "out of place"),
        ("[key.a]", "'key' is out of place"),
    ],
)
def test_a_bad_file_stops_the_start_with_its_cause_and_no_secret(path, text, expected):
    path.write_text(text)
    with pytest.raises(StartupError, match=expected) as raised:
        KeyFile(path)
    assert SECRET[:12] not in str(raised.value)


def test_a_missing_file_stops_the_start(tmp_path):
    with pytest.raises(StartupError, match=r"nowhere\.toml: cannot be read"):
        KeyFile(tmp_path / "nowhere.toml")


def test_an_edit_a_rename_and_a_swapped_link_are_all_followed(path, tmp_path):
    file = KeyFile(path)
    path.write_text(entry("new"))
    assert names_after(file) == ["new"]
    (tmp_path / "next").write_text(entry("renamed"))
    (tmp_path / "next").replace(path)
    assert names_after(file) == ["renamed"]
    path.unlink()
    path.symlink_to("..data/keys.toml")
    for version in ("first", "second"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "keys.toml").write_text(entry(version))
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")
        assert names_after(file) == [version]


@pytest.mark.parametrize("spoil", [lambda path: path.write_text("[keys"), lambda path: path.unlink()])
def test_a_broken_or_missing_file_keeps_the_last_good_keys_and_is_logged_once(path, spoil, caplog):
    file = KeyFile(path)
    spoil(path)
    assert names_after(file, looks=30) == ["old"]
    assert [record.levelno for record in caplog.records] == [logging.ERROR]
    path.write_text(entry("mended"))
    assert names_after(file) == ["mended"]


def test_a_file_that_is_being_written_never_counts_although_its_parts_are_valid(path):
    file, text = KeyFile(path), entry("new", requests_per_minute=600)
    path.write_text("")
    assert names_after(file, looks=10) == ["old"]
    for length in range(1, len(text) + 1):
        path.write_text(text[:length])
        assert names_after(file, looks=2) == ["old"]
    assert file.look()
    assert list(file.keys.values()) == [Key("new", requests_per_minute=600)]


def test_a_file_that_stays_empty_revokes_every_key(path):
    file = KeyFile(path)
    path.write_text("")
    assert names_after(file, looks=20) == []


async def test_a_revocation_does_not_wait_behind_the_work_of_requests(tmp_path):
    path, changes, released = tmp_path / "keys.toml", asyncio.Queue(), threading.Event()
    path.write_text(entry("a") + entry("flood"))
    watching = asyncio.create_task(KeyFile(path).watch(changes.put_nowait))
    flood = asyncio.gather(*[asyncio.to_thread(released.wait) for _ in range(40)])
    path.write_text(entry("a"))
    try:
        keys = await asyncio.wait_for(changes.get(), 10)
    finally:
        watching.cancel()
        released.set()
        await flood
    assert [key.name for key in keys.values()] == ["a"]


@pytest.mark.parametrize(
    "typo",
    [
        entry("old", max_concurent=1),
        entry("old").replace("keys.", "key."),
        entry("old").replace("sha256", "sha265"),
    ],
)
def test_a_deleted_key_stops_working_beside_a_typo_whose_own_key_goes_on(path, typo):
    path.write_text(entry("old") + entry("leaked"))
    file = KeyFile(path)
    path.write_text(typo + "# " + entry("leaked").replace("\n", " "))
    assert (names_after(file), file.is_rejected) == (["old"], True)
    path.write_text(entry("old"))
    assert (names_after(file), file.is_rejected) == (["old"], False)


@pytest.mark.parametrize(
    "end", ["2030-01-31", '"2030-01-31"', "2030-01-31 00:00:00", "2030-01-31T01:00:00+01:00"]
)
def test_an_end_may_be_any_of_tomls_dates(end):
    [key] = parse_keys(f"{entry('a')}expires = {end}".encode()).values()
    assert key.expires.isoformat() == "2030-01-31T00:00:00+00:00"
