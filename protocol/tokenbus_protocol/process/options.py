"""Settings are dataclass fields; the command line and the TOKENBUS_* variables are derived from them."""

from dataclasses import field
from typing import TypeVar

from tokenbus_protocol.errors import StartupError as StartupError  # Released here.

T = TypeVar("T")


def option(default: T, help: str, *, metavar: str | None = None, minimum: float | None = None) -> T:
    """Declare field `some_name` as the flag `--some-name` and the variable `TOKENBUS_SOME_NAME`."""
    return field(default=default, metadata={"help": help, "metavar": metavar, "minimum": minimum})


def secret(help: str) -> str:
    """An option that is left out of the settings' `repr`, and of any command line made from them."""
    return field(default="", repr=False, metadata={"help": help, "metavar": "SECRET", "minimum": None})


def secrets(help: str) -> tuple[str, ...]:
    """A `secret` that may have several values."""
    return field(default=(), repr=False, metadata={"help": help, "metavar": "SECRET", "minimum": None})
