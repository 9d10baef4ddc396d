"""A small process that ends what its owner started when the owner dies, even by SIGKILL.

The owner holds the write end of a pipe, and the kernel closes it however the owner ends. PR_SET_PDEATHSIG
would not do: it reaches only direct children, and vLLM's engine is a grandchild.
"""

import contextlib
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys


class Reaper:
    def __init__(self) -> None:
        self._known = {child.pid for child in multiprocessing.active_children()}
        # In its own session, so that Ctrl-C does not reach it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=subprocess.PIPE, bufsize=0, start_new_session=True
        )

    def watch(self, group: int) -> None:
        self._send("watch", group)

    def forget(self, group: int) -> None:
        """For a group that has ended, whose number the system may give to a stranger."""
        self._send("forget", group)

    def adopt_new_children(self) -> None:
        """Those of `multiprocessing`, which have no group of their own, and all that they start."""
        for child in multiprocessing.active_children():
            if child.pid not in self._known:
                self._known.add(child.pid)
                self._send("child", child.pid)

    def adopt_folder(self, path: str) -> None:
        self._send("folder", os.fsdecode(path))

    def close(self) -> None:
        """End all that it was told of, now."""
        if self._process.returncode is None:
            self._process.communicate()

    def reap(self) -> None:
        self.adopt_new_children()
        self.close()

    def _send(self, verb: str, what: int | str | None) -> None:
        if (pipe := self._process.stdin) and not pipe.closed:
            with contextlib.suppress(BrokenPipeError):
                pipe.write(json.dumps([verb, what]).encode() + b"\n")


def signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _reap_at_end_of_input() -> None:
    groups: set[int] = set()
    children, folders = [], []
    for verb, what in map(json.loads, sys.stdin):
        if verb == "child":
            # It comes with vLLM. Nothing else adopts children, and the bare install lacks it.
            import psutil

            with contextlib.suppress(psutil.Error):
                children.append(psutil.Process(what))
        elif verb == "folder":
            folders.append(what)
        else:
            (groups.add if verb == "watch" else groups.discard)(what)
    for group in groups:
        signal_group(group, signal.SIGKILL)
    for parent in children[:]:
        with contextlib.suppress(psutil.Error):
            children += parent.children(recursive=True)
    for process in children:
        # psutil checks that the id has not been given to another process since.
        with contextlib.suppress(psutil.Error):
            process.kill()
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap_at_end_of_input()
