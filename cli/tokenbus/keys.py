"""`tokenbus keys add`: makes a key, and appends its hash to the key file."""

import fcntl
import json
import os
import re
import sys
from pathlib import Path

from tokenbus.settings import KeysSettings
from tokenbus_frontend.edge.keys import LIMITS, KeyFileError, digest_of, encoding_of, new_secret, parse_keys
from tokenbus_protocol.errors import StartupError

# It holds only hashes, and a frontend in a container runs as another user.
_NEW_FILE_MODE = 0o644


def run_keys_add(name: str, settings: KeysSettings) -> int:
    secret, path = new_secret(), settings.api_keys
    entry = _entry(name, secret, settings)
    try:
        # Alone first, so that a bad argument creates no file and is not blamed on one.
        parse_keys(entry.encode(errors="surrogatepass"))
    except KeyFileError as error:
        raise StartupError(f"cannot add this key: {error}") from None
    try:
        _append(path, name, entry)
    except KeyFileError as error:
        raise StartupError(f"{path}: {error}. Nothing was changed") from None
    except OSError as error:
        raise StartupError(f"{path}: cannot be written: {error.strerror}. Nothing was changed") from None
    print(secret)
    print(f"Added {name!r} to {path}. Only its hash is stored, so keep the key now.", file=sys.stderr)
    return 0


def _entry(name: str, secret: str, settings: KeysSettings) -> str:
    spelled = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
    lines = [f"[keys.{spelled}]", f'sha256 = "{digest_of(secret.encode()).hex()}"']
    if settings.models:
        lines.append(f"models = {json.dumps(settings.models, ensure_ascii=False)}")
    lines += [f"{limit} = {value}" for limit in LIMITS if (value := getattr(settings, limit)) is not None]
    return "\n".join(lines) + "\n"


def _append(path: Path, name: str, entry: str) -> None:
    """In one write, and in place: a new file would lose the owner, and a container's mount of this one."""
    with open(_open(path), "r+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        content = file.readall()
        if any(key.name == name for key in parse_keys(content).values()):
            raise KeyFileError(f"already has a key named {name!r}; to replace it, delete its entry first")
        addition = _in_the_style_of(content, entry)
        try:
            parse_keys(content + addition)
        except KeyFileError:
            raise KeyFileError("has `keys` as an inline table, to which nothing can be appended") from None
        try:
            while addition:
                addition = addition[file.write(addition) :]
            os.fsync(file.fileno())
        except BaseException:
            file.truncate(len(content))
            raise


def _open(path: Path) -> int:
    umask = os.umask(0)
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, _NEW_FILE_MODE)
    finally:
        os.umask(umask)


def _in_the_style_of(content: bytes, entry: str) -> bytes:
    encoding = encoding_of(content)
    text = content.decode(encoding)
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return (gap + entry).replace("\n", "\r\n" if "\r\n" in text else "\n").encode(encoding)
