"""The key file's format. Operators keep these files, so every later release must read them.

No error repeats a value, since somebody will paste a real key where its hash belongs.
"""

import contextlib
import difflib
import hashlib
import re
import secrets
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any

from tokenbus_frontend.edge.followed_file import BadFileError, toml_document
from tokenbus_frontend.edge.followed_file import encoding_of as encoding_of

LIMITS = ("requests_per_minute", "tokens_per_minute", "max_concurrent")
BUDGETS = ("tokens_per_day", "tokens_per_month")
# The secret that a rotation replaced, and when it stops working.
OVERLAP = ("previous_sha256", "previous_expires")
_FIELDS = ("sha256", "models", *LIMITS, *BUDGETS, "expires", "admin", *OVERLAP)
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
    tokens_per_day: int | None = None
    tokens_per_month: int | None = None
    expires: datetime | None = None
    admin: bool = False

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)


# By the digest of the secret. During a rotation a name has two, the newer first.
Keys = dict[bytes, Key]


def new_secret() -> str:
    return "tb-" + secrets.token_hex(24)


def digest_of(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()


def parse_keys(content: bytes) -> Keys:
    keys, problems = review_keys(content)
    if problems:
        raise KeyFileError(problems[0])
    return keys


def review_keys(content: bytes) -> tuple[Keys, list[str]]:
    """The keys of the sound entries, and what is wrong with the rest. Raises only if it is not TOML."""
    document = key_document(content)
    entries = document.pop("keys") if isinstance(document.get("keys"), dict) else {}
    rule = "the file holds only tables named [keys.NAME]"
    problems = [f"{_masked(stray)!r} is out of place: {rule}" for stray in document]
    keys: Keys = {}
    disputed: set[bytes] = set()
    for name, entry in entries.items():
        try:
            own = _parse_entry(name, entry)
            if shared := own.keys() & keys.keys():
                disputed |= shared
                raise KeyFileError(f"has the same `sha256` as key {_masked(keys[shared.pop()].name)!r}")
            keys |= own
        except KeyFileError as error:
            problems.append(f"key {_masked(name)[:_LONGEST_NAME]!r}: {error}")
    return {digest: key for digest, key in keys.items() if digest not in disputed}, problems


def key_document(content: bytes) -> dict[str, Any]:
    try:
        return toml_document(content)
    except BadFileError as error:
        raise KeyFileError(_masked(str(error))) from None


def parse_moment(field: str, value: object) -> datetime:
    """A date is its first second, and a time without an offset is in UTC."""
    if isinstance(value, str | date):
        with contextlib.suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(str(value).strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    raise KeyFileError(f"`{field}` must be a date or a time, such as 2030-01-31 or 2030-01-31T18:00:00Z")


def spell_moment(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def _parse_entry(name: str, entry: object) -> Keys:
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise KeyFileError(f"a name takes 1 to {_LONGEST_NAME} printable characters")
    if _OWN_SECRET.search(name):
        raise KeyFileError("its name is a key; names appear in logs, so choose another")
    if not isinstance(entry, dict):
        raise KeyFileError("must be a table: [keys.NAME], with `sha256` on the next line")
    for field, value in entry.items():
        if field not in _FIELDS:
            raise KeyFileError(f"{_masked(field)!r} is not a known field; {_hint(field, value)}")
    digest = _digest("sha256", entry.get("sha256"))
    limits = {field: _limit(field, entry.get(field)) for field in (*LIMITS, *BUDGETS)}
    expires = parse_moment("expires", entry["expires"]) if "expires" in entry else None
    if not isinstance(admin := entry.get("admin", False), bool):
        raise KeyFileError("`admin` must be true or false, unquoted")
    key = Key(name, _models(entry.get("models")), **limits, expires=expires, admin=admin)
    if entry.keys().isdisjoint(OVERLAP):
        return {digest: key}
    if (previous := _digest("previous_sha256", entry.get("previous_sha256"))) == digest:
        raise KeyFileError("`previous_sha256` is the same as `sha256`")
    end = parse_moment("previous_expires", entry.get("previous_expires"))
    return {digest: key, previous: replace(key, expires=min(end, expires or end))}


def _digest(field: str, value: object) -> bytes:
    if not isinstance(value, str) or not re.fullmatch(r"[0-9a-fA-F]{64}", value.strip()):
        raise KeyFileError(f"`{field}` must be the key's SHA-256 as 64 hex digits, not the key itself")
    return bytes.fromhex(value.strip())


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
