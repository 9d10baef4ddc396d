"""Turns a command line and the environment into settings, and settings back into a command line."""

import argparse
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from tokenbus.option import options_of
from tokenbus.serve_line import read_serve_line
from tokenbus.settings import KeysSettings, StatusSettings, UpSettings, UsageSettings
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.errors import StartupError
from tokenbus_worker.settings import WorkerSettings

Settings = TypeVar("Settings")

ENGINE_ARGS_VARIABLE = "TOKENBUS_ENGINE_ARGS"
COMMANDS: dict[str, tuple[str, tuple[type, ...]]] = {
    "up": ("run NATS, a frontend and workers here", (UpSettings, FrontendSettings, WorkerSettings)),
    "frontend": ("serve the HTTP APIs", (FrontendSettings,)),
    "worker": ("run one engine", (WorkerSettings,)),
    "check": ("show a model's tokenizer, template and formats, without its weights", (WorkerSettings,)),
    "status": ("list a cluster's models and workers", (StatusSettings,)),
    "usage": ("show what API keys have spent, by day and model", (UsageSettings,)),
    "keys": ("add, list, check, revoke or rotate API keys", (KeysSettings,)),
}


@dataclass(frozen=True)
class CommandLine:
    command: str
    flags: Mapping[str, Any]
    engine_args: tuple[str, ...]
    environment: Mapping[str, str]

    def settings(self, settings_class: type[Settings]) -> Settings:
        values = {each.name: each.value(self.flags, self.environment) for each in options_of(settings_class)}
        return settings_class(**values)

    def frontend_settings(self) -> FrontendSettings:
        settings = self.settings(FrontendSettings)
        # With this variable `vllm serve` demands a key, so the same deployment must not end up open.
        if (key := self.environment.get("VLLM_API_KEY")) and not (settings.api_key or settings.api_keys):
            return replace(settings, api_key=(key,))
        return settings

    def worker_settings(self) -> WorkerSettings:
        settings = self.settings(WorkerSettings)
        if not settings.model:
            example = f"tokenbus {self.command} {_model_usage(self.command)}"
            raise StartupError(f"no model given: run `{example}` or set TOKENBUS_MODEL")
        return replace(settings, engine_args=self.engine_args)


def parse_command_line(arguments: Sequence[str], environment: Mapping[str, str]) -> CommandLine:
    command = arguments[0] if arguments else ""
    if command not in COMMANDS or WorkerSettings not in COMMANDS[command][1]:
        flags = vars(_build_parser().parse_args(_with_own_flags_dashed(arguments)))
        return CommandLine(flags.pop("command"), flags, (), environment)
    try:
        from_variable = shlex.split(environment.get(ENGINE_ARGS_VARIABLE, ""))
    except ValueError as error:
        raise StartupError(f"{ENGINE_ARGS_VARIABLE}: {error}") from None
    flags, engine_args = {}, list[str]()
    for layer in (from_variable, arguments[1:]):
        _add_layer(command, layer, flags, engine_args)
    return CommandLine(command, flags, tuple(engine_args), environment)


def _add_layer(command: str, arguments: Sequence[str], flags: dict[str, Any], engine_args: list[str]) -> None:
    """Lay a `vllm serve` line over its config file, and both over what is already there."""
    line = read_serve_line(
        arguments, {each.flag for kind in COMMANDS[command][1] for each in options_of(kind)}
    )
    if line.config_file is not None:
        from tokenbus.config_file import config_arguments

        _add_layer(command, config_arguments(line.config_file), flags, engine_args)
    parser = _build_parser()
    namespace, unknown = parser.parse_known_args([command, *line.arguments])
    given = vars(namespace)
    del given["command"]
    # MODEL is no argparse positional, which would take the value of an engine option for it.
    for word in (*line.loose, *unknown):
        if "model" in given:
            parser.error(f"two models given: {given['model']} and {word}")
        given["model"] = word
    flags |= given
    engine_args += line.engine_args
    if line.template_kwargs:
        whole = flags.get("default_chat_template_kwargs", {})
        flags["default_chat_template_kwargs"] = whole | line.template_kwargs
    flags |= dict.fromkeys(line.plugged)


def arguments_for(settings: FrontendSettings | WorkerSettings) -> list[str]:
    """The arguments of `tokenbus` that start a process with these settings."""
    options = options_of(type(settings))
    flags = [argument for each in options for argument in each.arguments(getattr(settings, each.name))]
    if isinstance(settings, FrontendSettings):
        return ["frontend", *flags]
    return ["worker", *flags, *settings.engine_args]


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tokenbus",
        description="One endpoint in front of any number of vLLM engines.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, classes) in COMMANDS.items():
        epilog = "Each option is also a variable: --some-name is TOKENBUS_SOME_NAME."
        usage = "%(prog)s [options]"
        if WorkerSettings in classes:
            epilog += " Any other option, such as --tensor-parallel-size, goes to the engine."
            usage = f"%(prog)s {_model_usage(name)} [options] [engine options]"
        command = commands.add_parser(
            name, prog=f"tokenbus {name}", help=summary, usage=usage, epilog=epilog, allow_abbrev=False
        )
        if name == "keys":
            _add_key_actions(command)
            continue
        for option in {each.name: each for kind in classes for each in options_of(kind)}.values():
            option.add_to(command)
    return parser


def _add_key_actions(command: argparse.ArgumentParser) -> None:
    command.usage = "%(prog)s ACTION [NAME] [options]"
    actions = command.add_subparsers(dest="action", required=True, metavar="ACTION", prog=command.prog)
    options = {each.name: each for each in options_of(KeysSettings)}
    for_add = [name for name in options if name not in ("api_keys", "overlap_seconds")]
    # As released, the options of `add` may also come before it.
    for name in ("api_keys", *for_add):
        options[name].add_to(command)
    for action, summary, own in (
        ("add", "print a new key, and store its hash", for_add),
        ("list", "show the keys and their limits", []),
        ("check", "name every mistake in the key file", []),
        ("revoke", "delete a key", []),
        ("rotate", "print a new secret for a key, which keeps its name and limits", ["overlap_seconds"]),
    ):
        parser = actions.add_parser(action, help=summary, allow_abbrev=False)
        if action not in ("list", "check"):
            parser.add_argument("name", metavar="NAME", help="what usage records call the key")
        for name in ("api_keys", *own):
            options[name].add_to(parser)


def _model_usage(command: str) -> str:
    return "--model MODEL" if command == "worker" else "MODEL"


def _with_own_flags_dashed(arguments: Sequence[str]) -> list[str]:
    """As in vLLM, a flag may be spelled with underscores."""
    own = {each.flag for _, classes in COMMANDS.values() for kind in classes for each in options_of(kind)}
    dashed = []
    for argument in arguments:
        name, equals, value = argument.partition("=")
        flag = name.replace("_", "-")
        dashed.append(flag + equals + value if flag in own else argument)
    return dashed


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"tokenbus {version('tokenbus')}")
        parser.exit()
