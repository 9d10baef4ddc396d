"""Starts child processes, watches them and ends them."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tokenbus.up.quiet import QuietOutput
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.process.reaper import Reaper, signal_group

POLL_SECONDS = 0.1
EXIT_SECONDS = 5.0


class StopRequested(Exception):
    """A signal asked `up` to stop."""


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    output: QuietOutput | None = None

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def describe_exit(self) -> str:
        code = self.process.returncode
        how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        return f"{self.name} {how}"


class Supervisor:
    """No child, nor any child of one, outlives the `with` block or this process."""

    def __init__(self) -> None:
        self._children: list[Child] = []
        self._signals = 0

    def __enter__(self) -> Self:
        self._reaper = Reaper()
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # ignored under nohup
            numbers.append(signal.SIGHUP)
        self._handlers = {number: signal.signal(number, self._count_signal) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(list(self._children))
        self._reaper.close()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def start(self, name: str, command: Sequence[str], *, quiet: bool = False, **popen_options: Any) -> Child:
        """Of a `quiet` child's output, only tokenbus's own log is shown, unless the child fails."""
        if quiet:
            popen_options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # In its own session, a child gets no Ctrl-C from the terminal, so we choose the order of stopping.
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, start_new_session=True, **popen_options
            )
        except OSError as error:
            raise StartupError(f"cannot start {name}: {error}") from None
        self._reaper.watch(process.pid)
        output = QuietOutput(process.stdout) if quiet and process.stdout else None
        self._children.append(Child(name, process, output))
        return self._children[-1]

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Raises StopRequested on a signal, and StartupError when a child ends."""
        while True:
            if self._signals:
                raise StopRequested
            for child in self._children:
                if not child.running:
                    cause = child.output and child.output.reveal()
                    raise StartupError(child.describe_exit() + (f": {cause}" if cause else ""))
            if condition():
                return
            time.sleep(POLL_SECONDS)

    def drain(self, children: Sequence[Child], seconds: float) -> None:
        """Let them finish their requests, until the time is up or a second signal comes."""
        for child in children:
            child.process.terminate()
        _poll(lambda: self._signals > 1 or not any(child.running for child in children), seconds)
        self.stop(children)

    def stop(self, children: Sequence[Child]) -> None:
        # Two signals end a drain at once. They differ, because the kernel would merge two of a kind.
        for child in children:
            child.process.terminate()
            child.process.send_signal(signal.SIGINT)
        _poll(lambda: not any(child.running for child in children), EXIT_SECONDS)
        for child in children:
            signal_group(child.process.pid, signal.SIGKILL)
            child.process.wait()
        # An engine takes a moment to die and free its GPU, which the next `up` may want.
        _poll(lambda: not any(_group_exists(child.process.pid) for child in children), EXIT_SECONDS)
        for child in children:
            self._reaper.forget(child.process.pid)
            self._children.remove(child)
            if child.output:
                child.output.finish()

    def _count_signal(self, *_: object) -> None:
        self._signals += 1


def _poll(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def _group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True
