"""One field of a settings dataclass, seen as a flag and an environment variable."""

import argparse
import dataclasses
import json
import math
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from tokenbus_protocol.errors import StartupError

VARIABLE_PREFIX = "TOKENBUS_"
TRUE_WORDS = ("1", "true", "yes", "on")
FALSE_WORDS = ("0", "false", "no", "off")
SERVICE_LINK_SCHEMES = ("tcp://", "udp://", "sctp://")
HIGHEST_PORT = 65535
METAVARS = {int: "N", float: "X", Path: "FILE", dict: "JSON"}


@dataclasses.dataclass(frozen=True)
class Option:
    name: str
    kind: type
    repeats: bool
    choices: tuple[str, ...]
    default: Any
    help: str
    metavar: str | None
    minimum: float | None
    is_secret: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return VARIABLE_PREFIX + self.name.upper()

    @property
    def is_port(self) -> bool:
        return self.name.rpartition("_")[2] == "port"

    def add_to(self, parser: argparse._ActionsContainer) -> None:
        has_default = self.default not in (None, "", ()) or self.default is False
        text = f"{self.help} (default: {self.default})" if has_default else self.help
        # Absent flags stay absent, so that a variable can fill them.
        details: dict[str, Any] = {"default": argparse.SUPPRESS, "help": text.replace("%", "%%")}
        if self.kind is bool:
            details["action"] = argparse.BooleanOptionalAction
        else:
            details["type"] = self.parse
            details["metavar"] = self.metavar or "|".join(self.choices) or METAVARS.get(self.kind)
        if self.repeats:
            details |= {"nargs": "+", "action": "extend"}
        parser.add_argument(self.flag, **details)

    def value(self, flags: Mapping[str, Any], environment: Mapping[str, str]) -> Any:
        """The flag, else the variable, else the default."""
        if self.name in flags:
            return tuple(flags[self.name]) if self.repeats else flags[self.name]
        text = environment.get(self.variable, "").strip()
        # Kubernetes sets NAME_PORT=tcp://... in every pod for each Service in its namespace.
        if not text or (self.is_port and text.startswith(SERVICE_LINK_SCHEMES)):
            return self.default
        try:
            if self.repeats:
                return tuple(self.parse(part.strip()) for part in text.split(",") if part.strip())
            return self.parse(text)
        except argparse.ArgumentTypeError as error:
            raise StartupError(f"{self.variable}: {error}") from None

    def arguments(self, value: Any) -> list[str]:
        """The command line that sets this value. A secret has none, and goes by its variable."""
        if value == self.default or self.is_secret:
            return []
        if self.kind is bool:
            return [self.flag if value else "--no-" + self.flag.removeprefix("--")]
        if self.kind is dict:
            value = json.dumps(value)
        return [f"{self.flag}={each}" for each in (value if self.repeats else [value])]

    def variable_text(self, value: Any) -> str:
        """What the variable holds for a secret's value."""
        if not self.repeats:
            return str(value)
        if any("," in each or not each.strip() for each in value):
            raise StartupError(f"{self.flag} takes no value that is blank or has a comma")
        return ",".join(value)

    def parse(self, text: str) -> Any:
        if self.choices and text not in self.choices:
            raise _expected("one of " + ", ".join(self.choices), text)
        if self.kind is bool:
            if text.lower() not in TRUE_WORDS + FALSE_WORDS:
                raise _expected("true or false", text)
            return text.lower() in TRUE_WORDS
        if self.kind in (int, float):
            return self._parse_number(text)
        return _json_object(text) if self.kind is dict else self.kind(text)

    def _parse_number(self, text: str) -> float:
        try:
            number: float = self.kind(text)
        except ValueError:
            raise _expected("a whole number" if self.kind is int else "a number", text) from None
        if self.kind is float and not math.isfinite(number):
            raise _expected("a finite number", text)
        if self.minimum is not None and number < self.minimum:
            raise _expected(f"at least {self.minimum}", text)
        if self.is_port and number > HIGHEST_PORT:
            raise _expected(f"at most {HIGHEST_PORT}", text)
        return number


def options_of(settings_class: type[Any]) -> list[Option]:
    """Every field that was declared with `option()`."""
    hints = typing.get_type_hints(settings_class)
    fields = [field for field in dataclasses.fields(settings_class) if "help" in field.metadata]
    return [_describe(field, hints[field.name]) for field in fields]


def _describe(field: dataclasses.Field[Any], hint: Any) -> Option:
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        (hint,) = (member for member in typing.get_args(hint) if member is not types.NoneType)
    repeats = typing.get_origin(hint) is tuple
    if repeats:
        hint = typing.get_args(hint)[0]
    choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
    kind = str if choices else typing.get_origin(hint) or hint
    return Option(
        field.name, kind, repeats, choices, field.default, is_secret=not field.repr, **field.metadata
    )


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise _expected("a JSON object", text)
    return value


def _expected(what: str, text: str) -> argparse.ArgumentTypeError:
    return argparse.ArgumentTypeError(f"expected {what}, got {text!r}")
