"""`tokenbus keys`: adds, lists, checks, revokes and rotates the keys of a key file."""

import json
import re
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tokenbus.key_edits import edit_file, with_entry, with_secret, without_entry
from tokenbus.settings import KeysSettings
from tokenbus.table import table
from tokenbus_frontend.edge.keys import (
    BUDGETS,
    LIMITS,
    Key,
    KeyFileError,
    Keys,
    digest_of,
    new_secret,
    parse_keys,
    parse_moment,
    review_keys,
    spell_moment,
)
from tokenbus_protocol.errors import StartupError

_KEEP_IT = "Only its hash is stored, so keep the key now."


def run_keys(action: str, name: str, settings: KeysSettings) -> int:
    if action == "add":
        return run_keys_add(name, settings)
    path = settings.api_keys
    if action == "revoke":
        content = edit_file(path, lambda content: without_entry(content, name))
        print(f"Revoked {name!r} in {path}.", file=sys.stderr)
        _name_problems(path, review_keys(content)[1])
        return 0
    if action == "rotate":
        return _rotate(path, name, settings.overlap_seconds)
    keys, problems = _read(path)
    if action == "list":
        print(_listing(keys))
    elif not problems:
        print(f"{path} is valid. Keys: {len({key.name for key in keys.values()})}")
    _name_problems(path, problems)
    return 1 if problems else 0


def run_keys_add(name: str, settings: KeysSettings) -> int:
    secret, path = new_secret(), settings.api_keys
    try:
        entry = _entry(name, secret, settings)
        # Alone first, so that a bad argument creates no file and is not blamed on one.
        [key] = parse_keys(entry.encode(errors="surrogatepass")).values()
        if key.has_expired:
            raise KeyFileError("--expires is in the past; a date means its start, in UTC")
    except KeyFileError as error:
        raise StartupError(f"cannot add this key: {error}") from None
    edit_file(path, lambda content: with_entry(content, name, entry), may_create=True)
    print(secret)
    print(f"Added {name!r} to {path}. {_KEEP_IT}", file=sys.stderr)
    return 0


def _entry(name: str, secret: str, settings: KeysSettings) -> str:
    spelled = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
    lines = [f"[keys.{spelled}]", f'sha256 = "{digest_of(secret.encode()).hex()}"']
    if settings.models:
        lines.append(f"models = {json.dumps(settings.models, ensure_ascii=False)}")
    for limit in (*LIMITS, *BUDGETS):
        if (value := getattr(settings, limit)) is not None:
            lines.append(f"{limit} = {value}")
    if settings.expires is not None:
        lines.append(f"expires = {spell_moment(parse_moment('--expires', settings.expires))}")
    if settings.admin:
        lines.append("admin = true")
    return "\n".join(lines) + "\n"


def _rotate(path: Path, name: str, overlap_seconds: int) -> int:
    secret, end = new_secret(), None
    if overlap_seconds:
        try:
            # Up to a whole second.
            end = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=overlap_seconds + 1)
        except OverflowError:
            raise StartupError("--overlap-seconds is too large") from None
    content = edit_file(path, lambda content: with_secret(content, name, digest_of(secret.encode()), end))
    print(secret)
    fate = "no longer works" if end is None else f"works until {spell_moment(end)}"
    print(f"Rotated {name!r} in {path}. The old key {fate}. {_KEEP_IT}", file=sys.stderr)
    _name_problems(path, review_keys(content)[1])
    return 0


def _read(path: Path) -> tuple[Keys, list[str]]:
    try:
        return review_keys(path.read_bytes())
    except KeyFileError as error:
        raise StartupError(f"{path}: {error}") from None
    except OSError as error:
        raise StartupError(f"{path}: cannot be read: {error.strerror}") from None


def _name_problems(path: Path, problems: list[str]) -> None:
    for problem in problems:
        print(f"{path}: {problem}", file=sys.stderr)
    if problems:
        print("No frontend can start with this file until it is mended.", file=sys.stderr)


def _listing(keys: Keys) -> str:
    by_name: dict[str, list[Key]] = {}
    for key in keys.values():
        by_name.setdefault(key.name, []).append(key)
    columns = ("name", "models", *LIMITS, *BUDGETS, "expires", "notes")
    records = [_record(*secrets) for secrets in by_name.values()]
    used = [column for column in columns if any(record[column] for record in records)]
    filled = [{column: record[column] or "-" for column in used} for record in records]
    return table(used, filled) if records else "No keys."


def _record(key: Key, previous: Key | None = None) -> dict[str, object]:
    notes = ["admin"] * key.admin + ["expired"] * key.has_expired
    if previous is not None and previous.expires is not None and not previous.has_expired:
        notes.append(f"the old key works until {spell_moment(previous.expires)}")
    return {
        "name": key.name,
        "models": "all" if key.models is None else ",".join(sorted(key.models)) or "none",
        **{limit: getattr(key, limit) for limit in (*LIMITS, *BUDGETS)},
        "expires": key.expires and spell_moment(key.expires),
        "notes": ", ".join(notes),
    }
