"""Changes to a key file that leave the rest of its text as it is."""

import fcntl
import io
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from tokenbus_frontend.edge.keys import (
    OVERLAP,
    KeyFileError,
    encoding_of,
    key_document,
    parse_keys,
    review_keys,
    spell_moment,
)
from tokenbus_protocol.errors import StartupError

# It holds only hashes, and a frontend in a container runs as another user.
_NEW_FILE_MODE = 0o644


def edit_file(path: Path, change: Callable[[bytes], bytes], *, may_create: bool = False) -> bytes:
    """In place: a new file would lose the owner, and a container that mounts this one would never see it."""
    try:
        with open(_open(path, may_create), "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            before = file.readall()
            after = change(before)
            _overwrite(file, before, after)
            return after
    except KeyFileError as error:
        raise StartupError(f"{path}: {error}. Nothing was changed") from None
    except OSError as error:
        raise StartupError(f"{path}: cannot be written: {error.strerror}. Nothing was changed") from None


def with_entry(content: bytes, name: str, entry: str) -> bytes:
    if any(key.name == name for key in parse_keys(content).values()):
        raise KeyFileError(f"already has a key named {name!r}; `tokenbus keys rotate` gives it a new secret")
    text = content.decode(encoding_of(content))
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    after = content + (gap + entry).replace("\n", _line_end(text)).encode(encoding_of(content))
    try:
        parse_keys(after)
    except KeyFileError:
        raise KeyFileError("has `keys` as an inline table, to which nothing can be appended") from None
    return after


def without_entry(content: bytes, name: str) -> bytes:
    return _rewritten(content, name, None, lambda statement, fields: "")


def with_secret(content: bytes, name: str, digest: bytes, overlap_end: datetime | None) -> bytes:
    entry = _entries(content, name)[name]
    if (key := next((each for each in review_keys(content)[0].values() if each.name == name), None)) is None:
        raise KeyFileError(f"key {name!r} has a mistake, which `tokenbus keys check` names")
    if key.has_expired:
        raise KeyFileError(f"key {name!r} has expired, and so would a new secret; change its `expires` first")
    old = entry["sha256"].strip()
    wanted = {field: value for field, value in entry.items() if field not in OVERLAP}
    wanted["sha256"] = entry["sha256"].replace(old, digest.hex())
    added = []
    if overlap_end is not None:
        wanted |= {"previous_sha256": old, "previous_expires": overlap_end}
        added = [f'previous_sha256 = "{old}"', f"previous_expires = {spell_moment(overlap_end)}"]
    end = _line_end(content.decode(encoding_of(content)))

    def rewrite(statement: str, fields: dict[str, Any]) -> str:
        if "sha256" not in fields:
            return statement if fields.keys().isdisjoint(OVERLAP) else ""
        statement = statement.replace(old, digest.hex(), 1)
        # Its indentation, or the dotted name of its table.
        lead = statement.partition("sha256")[0].rstrip("\"'")
        lines = [lead + line + end for line in added]
        return statement + end * (bool(lines) and not statement.endswith("\n")) + "".join(lines)

    return _rewritten(content, name, wanted, rewrite)


def _rewritten(
    content: bytes, name: str, wanted: dict[str, Any] | None, rewrite: Callable[[str, Any], str]
) -> bytes:
    """Rewrites the statements of one entry, and proves that only that entry changed, and to `wanted`."""
    expected = _entries(content, name) | {name: wanted}
    if wanted is None:
        del expected[name]
    encoding = encoding_of(content)
    text = content.decode(encoding)
    pieces = ["\ufeff"] if text.startswith("\ufeff") else []
    for statement, entries in _statements(text.removeprefix("\ufeff")):
        pieces.append(rewrite(statement, entries[name]) if name in entries else statement)
    after = "".join(pieces).encode(encoding)
    try:
        if key_document(after).get("keys", {}) == expected:
            return after
    except KeyFileError:
        pass
    raise KeyFileError(f"key {name!r} is in an inline table; write it as [keys.NAME], or edit it by hand")


def _entries(content: bytes, name: str) -> dict[str, Any]:
    entries = key_document(content).get("keys")
    if not isinstance(entries, dict) or name not in entries:
        raise KeyFileError("has no key of that name; `tokenbus keys list` shows the names")
    return entries


def _statements(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Valid TOML as comments, headers and assignments, each with what it says of the table `keys`."""
    header = statement = ""
    for line in re.findall(r".*\n|.+", text):
        statement += line
        try:
            is_comment = not tomllib.loads(statement)
        except tomllib.TOMLDecodeError:
            continue  # A value of several lines.
        if is_header := statement.lstrip().startswith("["):
            header = statement
        said = {} if is_comment else tomllib.loads(header if is_header else header + statement)
        yield statement, said.get("keys", {})
        statement = ""


def _line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _open(path: Path, may_create: bool) -> int:
    umask = os.umask(0)
    try:
        return os.open(path, os.O_RDWR | (os.O_CREAT if may_create else 0), _NEW_FILE_MODE)
    finally:
        os.umask(umask)


def _overwrite(file: io.FileIO, before: bytes, after: bytes) -> None:
    """One write changes the meaning. Blank lines make room before it, or fill what it leaves over."""
    blank = "\n".encode(encoding_of(before))
    growth = (len(after) - len(before)) // len(blank)
    start = len(os.path.commonprefix([before, after]))  # noqa: RUF071 - they are not paths
    try:
        _write(file, len(before), blank * growth)
        _write(file, start, after[start:] + blank * -growth)
        os.fsync(file.fileno())
    except BaseException:
        file.truncate(len(before))
        _write(file, start, before[start:])
        raise
    file.truncate(len(after))


def _write(file: io.FileIO, position: int, data: bytes) -> None:
    file.seek(position)
    while data:
        data = data[file.write(data) :]
