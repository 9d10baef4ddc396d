"""Turns a command line and the environment into settings, and settings back into a command line."""

import argparse
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from tokenbus.option import options_of
from tokenbus.settings import KeysSettings, StatusSettings, UpSettings
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.errors import StartupError
from tokenbus_worker.settings import WorkerSettings

Settings = TypeVar("Settings")

ENGINE_ARGS_VARIABLE = "TOKENBUS_ENGINE_ARGS"
COMMANDS: dict[str, tuple[str, tuple[type, ...]]] = {
    "up": ("run NATS, a frontend and workers here", (UpSettings, FrontendSettings, WorkerSettings)),
    "frontend": ("serve the HTTP APIs", (FrontendSettings,)),
    "worker": ("run one engine", (WorkerSettings,)),
    "status": ("list a cluster's models and workers", (StatusSettings,)),
    "keys": ("make an API key", (KeysSettings,)),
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

    def worker_settings(self) -> WorkerSettings:
        settings = self.settings(WorkerSettings)
        if not settings.model:
            example = "tokenbus up MODEL" if self.command == "up" else "tokenbus worker --model MODEL"
            raise StartupError(f"no model given: run `{example}` or set TOKENBUS_MODEL")
        try:
            from_variable = shlex.split(self.environment.get(ENGINE_ARGS_VARIABLE, ""))
        except ValueError as error:
            raise StartupError(f"{ENGINE_ARGS_VARIABLE}: {error}") from None
        return replace(settings, engine_args=(*from_variable, *self.engine_args))


def parse_command_line(arguments: Sequence[str], environment: Mapping[str, str]) -> CommandLine:
    parser = _build_parser()
    namespace, unknown = parser.parse_known_args(_with_own_flags_dashed(arguments))
    flags = vars(namespace)
    command = flags.pop("command")
    if WorkerSettings not in COMMANDS[command][1]:
        if unknown:
            parser.error(f"unrecognized arguments: {shlex.join(unknown)}")
    # MODEL is no argparse positional, which would take the value of an engine option for it.
    elif unknown and not unknown[0].startswith("-"):
        if "model" in flags:
            parser.error(f"two models given: {flags['model']} and {unknown[0]}")
        flags["model"] = unknown.pop(0)
    return CommandLine(command, flags, tuple(unknown), environment)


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
            usage = f"%(prog)s {'MODEL' if name == 'up' else '--model MODEL'} [options] [engine options]"
        command = commands.add_parser(
            name, prog=f"tokenbus {name}", help=summary, usage=usage, epilog=epilog, allow_abbrev=False
        )
        if name == "keys":
            command.usage = "%(prog)s add NAME [options]"
            command.add_argument(
                "action", choices=["add"], metavar="add", help="print a new key, and store its hash"
            )
            command.add_argument("name", metavar="NAME", help="what usage records call the key")
        for option in {each.name: each for kind in classes for each in options_of(kind)}.values():
            option.add_to(command)
    return parser


def _with_own_flags_dashed(arguments: Sequence[str]) -> list[str]:
    """vLLM also takes `--served_model_name`. Spelled so, an option of ours must not slip through to it."""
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
