"""The `tokenbus` command."""

import os
import signal
import sys
from collections.abc import Sequence

from tokenbus.command_line import CommandLine, parse_command_line
from tokenbus.settings import KeysSettings, StatusSettings, UpSettings, UsageSettings
from tokenbus_protocol.errors import StartupError


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return _run(parse_command_line(arguments, os.environ))
    except StartupError as error:
        print(f"tokenbus {arguments[0]}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _run(command_line: CommandLine) -> int:
    # Imported late, so that a process loads only its own part: a frontend may have no engine installed.
    if command_line.command == "frontend":
        frontend = command_line.frontend_settings()
        from tokenbus_frontend.server import run_frontend

        return run_frontend(frontend)
    if command_line.command in ("up", "worker") and (worker := command_line.worker_settings()).headless:
        if command_line.command == "up" and command_line.settings(UpSettings).workers > 1:
            raise StartupError("--headless joins one engine, so --workers must be 1")
        from tokenbus_worker.follower import run_follower

        return run_follower(worker)
    if command_line.command == "worker":
        worker = command_line.worker_settings()
        from tokenbus_worker.service import run_worker

        return run_worker(worker)
    if command_line.command == "check":
        from tokenbus.check import run_check

        return run_check(command_line.worker_settings())
    if command_line.command == "status":
        from tokenbus.status import run_status

        return run_status(command_line.settings(StatusSettings))
    if command_line.command == "usage":
        from tokenbus.usage import run_usage

        return run_usage(command_line.settings(UsageSettings))
    if command_line.command == "keys":
        from tokenbus.keys import run_keys

        flags = command_line.flags
        return run_keys(flags["action"], flags.get("name", ""), command_line.settings(KeysSettings))
    from tokenbus.up.run import run_up

    return run_up(
        command_line.settings(UpSettings),
        command_line.frontend_settings(),
        command_line.worker_settings(),
        own_nats="nats" not in command_line.flags and not command_line.environment.get("TOKENBUS_NATS"),
    )
