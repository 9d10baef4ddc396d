"""The options that only `tokenbus up`, `status`, `usage` and `keys` have."""

from dataclasses import dataclass
from pathlib import Path

from tokenbus_protocol.process.options import option
from tokenbus_protocol.process.settings import BusSettings


@dataclass(frozen=True, kw_only=True)
class UpSettings:
    workers: int = option(1, "number of workers, each on its own GPUs", minimum=1)
    state_dir: Path | None = option(
        None, "folder for stored data (default: ~/.local/state/tokenbus)", metavar="DIR"
    )


@dataclass(frozen=True, kw_only=True)
class StatusSettings(BusSettings):
    json: bool = option(False, "print JSON rather than a table")


@dataclass(frozen=True, kw_only=True)
class UsageSettings(StatusSettings):
    month: str | None = option(None, "the month to show (default: this one, in UTC)", metavar="YYYY-MM")


@dataclass(frozen=True, kw_only=True)
class KeysSettings:
    api_keys: Path = option(Path("keys.toml"), "the key file, which is made if there is none")
    models: tuple[str, ...] = option((), "the only models that the key may use", metavar="MODEL")
    requests_per_minute: int | None = option(None, "most requests in a minute", minimum=1)
    tokens_per_minute: int | None = option(None, "most prompt and generated tokens in a minute", minimum=1)
    max_concurrent: int | None = option(None, "most requests at once", minimum=1)
    tokens_per_day: int | None = option(None, "most tokens in a day of UTC", minimum=1)
    tokens_per_month: int | None = option(None, "most tokens in a calendar month of UTC", minimum=1)
    expires: str | None = option(None, "when the key stops working, such as 2030-01-31", metavar="DATE")
    admin: bool = option(False, "mark the key as an administrator's")
    overlap_seconds: int = option(0, "for `rotate`: how long the old key still works", metavar="S", minimum=0)
