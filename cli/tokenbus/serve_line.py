"""Respells a `vllm serve` line in tokenbus's options. What belongs to vLLM's engine is left as it is."""

import json
import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenbus import serve_flags
from tokenbus.option import options_of
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.errors import StartupError

logger = logging.getLogger(__name__)

_FLAG = re.compile(r"--?[A-Za-z][^\s=]*(=|$)")
_TEMPLATE_KWARGS = "--default-chat-template-kwargs"
# vLLM's engine has the first of the frontend's options too.
_FRONTEND_ONLY = {each.flag for each in options_of(FrontendSettings)} - {"--enable-log-requests"}
_SWITCHES = {"--enable-log-requests", *_FRONTEND_ONLY, *serve_flags.ALWAYS_ON, *serve_flags.REFUSED}


@dataclass
class ServeLine:
    arguments: list[str] = field(default_factory=list)
    engine_args: list[str] = field(default_factory=list)
    # Words that belong to no flag: the model.
    loose: list[str] = field(default_factory=list)
    config_file: str | None = None
    # From --default-chat-template-kwargs.KEY VALUE.
    template_kwargs: dict[str, Any] = field(default_factory=dict)
    # The options whose parser comes from a plugin.
    plugged: set[str] = field(default_factory=set)


def read_serve_line(arguments: Sequence[str], own: Collection[str]) -> ServeLine:
    """`own` holds the flags of the command."""
    line = ServeLine()
    for words in _grouped(arguments):
        if not _FLAG.match(words[0]):
            line.loose += words
        elif words[0] in ("-h", "--help"):
            line.arguments += words
        else:
            line.arguments += _respelled(words, own, line)
    return line


def _grouped(arguments: Sequence[str]) -> list[list[str]]:
    """Each flag with the words that follow it."""
    groups: list[list[str]] = []
    for argument in arguments:
        if _FLAG.match(argument) or not groups:
            groups.append([])
        groups[-1].append(argument)
    return groups


def _respelled(words: list[str], own: Collection[str], line: ServeLine) -> list[str]:
    """The arguments that are left for the command's own parser. `line` gets the rest."""
    written, equals, attached = words[0].partition("=")
    name, _, path = written.partition(".")
    values = [attached, *words[1:]] if equals else words[1:]
    flag, is_on = _switch(name.replace("_", "-"), own)

    if flag in serve_flags.REFUSED and is_on:
        raise _refusal(name, serve_flags.REFUSED[flag])
    if flag in serve_flags.ALWAYS_ON and not is_on:
        raise _refusal(name, f"tokenbus always works as with {flag}")
    if flag in serve_flags.REFUSED or flag in serve_flags.ALWAYS_ON:
        line.loose += values
        return []
    if flag in serve_flags.ALWAYS:
        if _listed(name, values) != [serve_flags.ALWAYS[flag]]:
            raise _refusal(f"{name} {' '.join(values)}", f"it is always {serve_flags.ALWAYS[flag]}")
        return []
    if flag == "--hf-token" and not values:
        return []  # It asks for the saved login, which is used anyway.
    if flag in ("--config", *serve_flags.PLUGINS, *serve_flags.NEEDLESS) or (
        flag == _TEMPLATE_KWARGS and path
    ):
        if not values:
            raise StartupError(f"{written} needs a value")
        _take(flag, path, values[0], line)
        line.loose += values[1:]
        return []

    renamed = serve_flags.RENAMED | ({} if "--port" in own else serve_flags.RENAMED_WITHOUT_FRONTEND)
    ours = renamed.get(flag, flag)
    if flag in serve_flags.FUTILE and ours not in own:
        logger.warning("%s has no effect: %s", flag, serve_flags.FUTILE[flag])
    elif ours in _FRONTEND_ONLY and ours not in own:
        raise _refusal(
            name, f"a worker serves no API, so give {ours} to `tokenbus frontend` or `tokenbus up`"
        )
    if ours not in own or path:
        line.engine_args += words
        return []
    if ours == "--cors-origin" and not (values := _listed(name, values)):
        return []
    if ours == "--log-level" and values:
        values[0] = serve_flags.LOG_LEVELS.get(values[0].lower(), values[0].lower())
    ours = ours if is_on else f"--no-{ours[2:]}"
    return [f"{ours}={values[0]}", *values[1:]] if equals and ours != "--cors-origin" else [ours, *values]


def _switch(flag: str, own: Collection[str]) -> tuple[str, bool]:
    """The flag that this one may be the opposite of: vLLM has --no-enable-x and --disable-x."""
    is_on = not flag.startswith("--no-")
    plain = flag if is_on else f"--{flag[5:]}"
    if plain in own or plain in _SWITCHES:
        return plain, is_on
    for prefix, other in (("--disable-", "--enable-"), ("--enable-", "--disable-")):
        if plain.startswith(prefix) and (opposite := other + plain.removeprefix(prefix)) in _SWITCHES:
            return opposite, not is_on
    return flag, True


def _take(flag: str, path: str, value: str, line: ServeLine) -> None:
    if flag == "--config":
        if line.config_file is not None:
            raise StartupError("--config is given twice")
        line.config_file = value
    elif flag in serve_flags.PLUGINS and value:
        logger.warning("%s %s is not run: the format that it reads is detected instead", flag, value)
        line.plugged.add(serve_flags.PLUGINS[flag])
    elif flag == _TEMPLATE_KWARGS:
        *outer, last = path.split(".")
        place = line.template_kwargs
        for key in outer:
            if not isinstance(place.get(key), dict):
                place[key] = {}
            place = place[key]
        try:
            place[last] = json.loads(value)
        except ValueError:
            place[last] = value


def _listed(name: str, values: list[str]) -> list[str]:
    """vLLM takes some lists as JSON."""
    if len(values) != 1 or not values[0].startswith("["):
        return values
    try:
        return [str(each) for each in json.loads(values[0])]
    except ValueError as error:
        raise StartupError(f"{name} is not a JSON list: {error}") from None


def _refusal(name: str, reason: str) -> StartupError:
    return StartupError(f"{name} is not supported: {reason}")
