"""The course of `tokenbus up`: claim ports and GPUs, start the processes, wait, stop them in order."""

import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

from tokenbus.command_line import ENGINE_ARGS_VARIABLE, arguments_for
from tokenbus.option import options_of
from tokenbus.settings import UpSettings
from tokenbus.up.gpus import share_gpus, visible_gpus, vllm_is_a_cpu_build
from tokenbus.up.local_nats import start_nats
from tokenbus.up.ports import LOOPBACK, local_url, reserved_port
from tokenbus.up.progress import Progress, say
from tokenbus.up.supervisor import EXIT_SECONDS, Child, StopRequested, Supervisor
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.process.settings import BusSettings
from tokenbus_worker.settings import WorkerSettings


def run_up(up: UpSettings, frontend: FrontendSettings, worker: WorkerSettings, *, own_nats: bool) -> int:
    uses_gpus = worker.engine == "vllm" and not vllm_is_a_cpu_build()
    gpu_shares = share_gpus(visible_gpus(os.environ) if uses_gpus else None, up.workers, worker.engine_args)
    names = worker.served_model_name or (worker.model,)
    with ExitStack() as ports, Supervisor() as supervisor, suppress(StopRequested):
        frontend = _with_frontend_ports(frontend, ports)
        workers = [_with_admin_port(worker, number, ports) for number in range(1, up.workers + 1)]
        nats = start_nats(supervisor, up.state_dir) if own_nats else frontend.nats
        if own_nats:
            say(f"NATS is at {nats}")

        say(f"starting a frontend and {up.workers} worker(s) for {worker.model}")
        # No lame duck, since there is no other frontend for a load balancer to turn to.
        expected = (*frontend.expect_model, *names)
        frontend = replace(frontend, nats=nats, expect_model=expected, lame_duck_seconds=0)
        frontend_child = _start(supervisor, "the frontend", frontend, {})
        worker_children = [
            _start(supervisor, f"worker {number}", replace(settings, nats=nats), gpus)
            for number, (settings, gpus) in enumerate(zip(workers, gpu_shares, strict=True), start=1)
        ]
        worker_urls = [local_url(each.admin_host, each.admin_port or 0) for each in workers]
        progress = Progress(names[0], frontend, worker_urls)
        supervisor.wait_until(progress.is_ready)
        progress.announce(_status_command(frontend))

        with suppress(StopRequested):
            supervisor.wait_until(lambda: False)
        say("stopping; Ctrl-C again cuts open requests short")
        # The frontend goes first, because its open requests need the workers and the bus.
        supervisor.drain([frontend_child], frontend.drain_seconds + EXIT_SECONDS)
        supervisor.drain(worker_children, worker.drain_seconds + EXIT_SECONDS)
    return 0


def _with_frontend_ports(frontend: FrontendSettings, ports: ExitStack) -> FrontendSettings:
    port = ports.enter_context(reserved_port(frontend.host, frontend.port, "--port"))
    # The fleet's page is on the admin port, so there is always one.
    host = LOOPBACK if frontend.admin_port is None else frontend.admin_host
    admin_port = ports.enter_context(reserved_port(host, frontend.admin_port or 0, "--admin-port"))
    return replace(frontend, port=port, admin_host=host, admin_port=admin_port)


def _with_admin_port(worker: WorkerSettings, number: int, ports: ExitStack) -> WorkerSettings:
    """The ports after the frontend's. Without one, any on loopback: `up` reads readiness there."""
    host, wanted = (worker.admin_host, worker.admin_port + number) if worker.admin_port else (LOOPBACK, 0)
    port = ports.enter_context(reserved_port(host, wanted, f"--admin-port + {number}, for worker {number}"))
    return replace(worker, admin_host=host, admin_port=port)


def _start(
    supervisor: Supervisor, name: str, settings: FrontendSettings | WorkerSettings, extra: Mapping[str, str]
) -> Child:
    # The arguments already hold what the variables said, and a variable must not undo a flag.
    settled = {option.variable for option in options_of(type(settings))} | {ENGINE_ARGS_VARIABLE}
    environment = {key: value for key, value in os.environ.items() if key not in settled}
    # The URL may hold a password, which the process list would show.
    environment["TOKENBUS_NATS"] = settings.nats
    secrets = [option for option in options_of(type(settings)) if option.is_secret]
    environment |= {each.variable: each.variable_text(getattr(settings, each.name)) for each in secrets}
    arguments = arguments_for(replace(settings, nats=BusSettings().nats))
    # -P keeps files in the current folder from shadowing installed modules.
    command = [sys.executable, "-P", "-m", "tokenbus", *arguments]
    return supervisor.start(name, command, quiet=_is_quiet(settings), env={**environment, **extra})


def _is_quiet(settings: FrontendSettings | WorkerSettings) -> bool:
    """JSON is for a program to read, and whoever sets vLLM's level wants its log."""
    wants_all = settings.log_level == "debug" or settings.log_format == "json"
    return isinstance(settings, WorkerSettings) and not (wants_all or "VLLM_LOGGING_LEVEL" in os.environ)


def _status_command(bus: BusSettings) -> list[str]:
    command = ["tokenbus", "status"]
    for option in options_of(BusSettings):
        value = getattr(bus, option.name)
        command += option.arguments("URL" if "@" in str(value) else value)  # never print a password
    return command
