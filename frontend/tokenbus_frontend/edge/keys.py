"""The key file's format. Operators keep these files, so every later release must read them.

No error repeats a value, since somebody will paste a real key where its hash belongs.
"""

import difflib
import hashlib
import re
import secrets
from dataclasses import dataclass
from typing import Any

from tokenbus_frontend.edge.followed_file import BadFileError, toml_document
from tokenbus_frontend.edge.followed_file import encoding_of as encoding_of

LIMITS = ("requests_per_minute", "tokens_per_minute", "max_concurrent")
_FIELDS = ("sha256", "models", *LIMITS)
_LONGEST_NAME = 128
_HIGHEST_LIMIT = 2**63 - 1
_OWN_SECRET = re.compile(r"tb-[0-9a-f]{48}")
_LIKE_A_SECRET = re.compile(r"(?=[\w-]*[0-9A-Z])[\w-]{24,}")


class KeyFileError(BadFileError):
    pass


@dataclass(frozen=True, slots=True)
class Key:
    name: str
    # None is every model, and no limit.
    models: frozenset[str] | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    max_concurrent: int | None = None


# By the digest of the secret.
Keys = dict[bytes, Key]


def new_secret() -> str:
    return "tb-" + secrets.token_hex(24)


def digest_of(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()


def parse_keys(content: bytes) -> Keys:
    keys: Keys = {}
    for name, entry in _entries(content).items():
        try:
            digest, key = _parse_entry(name, entry)
            if digest in keys:
                raise KeyFileError(f"has the same `sha256` as key {_masked(keys[digest].name)!r}")
        except KeyFileError as error:
            raise KeyFileError(f"key {_masked(name)[:_LONGEST_NAME]!r}: {error}") from None
        keys[digest] = key
    return keys


def _entries(content: bytes) -> dict[str, Any]:
    try:
        document = toml_document(content)
    except BadFileError as error:
        raise KeyFileError(_masked(str(error))) from None
    entries = document.pop("keys", {})
    if document or not isinstance(entries, dict):
        stray = _masked(next(iter(document), "keys"))
        raise KeyFileError(f"{stray!r} is out of place: the file holds only tables named [keys.NAME]")
    return entries


def _parse_entry(name: str, entry: object) -> tuple[bytes, Key]:
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise KeyFileError(f"a name takes 1 to {_LONGEST_NAME} printable characters")
    if _OWN_SECRET.search(name):
        raise KeyFileError("its name is a key; names appear in logs, so choose another")
    if not isinstance(entry, dict):
        raise KeyFileError("must be a table: [keys.NAME], with `sha256` on the next line")
    for field, value in entry.items():
        if field not in _FIELDS:
            raise KeyFileError(f"{_masked(field)!r} is not a known field; {_hint(field, value)}")
    digest = entry.get("sha256")
    if not isinstance(digest, str) or not re.fullmatch(r"[0-9a-fA-F]{64}", digest.strip()):
        raise KeyFileError("`sha256` must be the key's SHA-256 as 64 hex digits, not the key itself")
    limits = {field: _limit(field, entry.get(field)) for field in LIMITS}
    return bytes.fromhex(digest.strip()), Key(name, _models(entry.get("models")), **limits)


def _models(names: object) -> frozenset[str] | None:
    if names is None:
        return None
    if not isinstance(names, list) or not all(isinstance(name, str) and name.strip() for name in names):
        raise KeyFileError('`models` must be a list of names, such as ["smol"]')
    return frozenset(names)


def _limit(field: str, value: object) -> int | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or (type(value) is int and 1 <= value <= _HIGHEST_LIMIT):
        return value
    raise KeyFileError(f"`{field}` must be a whole number from 1 up, unquoted; leave it out for no limit")


def _hint(field: str, value: object) -> str:
    if isinstance(value, dict):
        return 'a name with a dot needs quotes, as in [keys."a.b"]'
    close = difflib.get_close_matches(field.lower(), _FIELDS, n=1)
    return f"did you mean `{close[0]}`?" if close else f"the fields are {', '.join(_FIELDS)}"


def _masked(text: str) -> str:
    """A key may also have been pasted where a name belongs."""
    return _LIKE_A_SECRET.sub(lambda found: found[0][:8] + "...", text)
