"""Namespaces and a cgroup in which a Kubernetes node can run without changing the machine. Needs root."""

import contextlib
import ctypes
import os
import secrets
import subprocess
from pathlib import Path

from tests.support.processes import wait_until

_NAMESPACES = ("--user", "--net", "--mount", "--pid", "--uts", "--ipc")
# A kubelet sets kernel.panic and the like. In a user namespace it does without them, if it cannot write them.
_MOUNTS = """
for folder in /proc/sys/kernel /proc/sys/vm /proc/sys/fs; do mount --bind -o ro $folder $folder; done
test ! -w /proc/sys/kernel/panic -a ! -w /proc/sys/vm/overcommit_memory
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
mount --make-rshared /
ip link set lo up
"""


class Sandbox:
    """While it is entered, this thread and all that it starts are in its network, which has no way out."""

    def __init__(self, processes):
        self.cgroup = f"/tokenbus-test-{secrets.token_hex(4)}"
        self._processes = processes

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for line in Path("/proc/mounts").read_text().splitlines():
                _, hierarchy, kind, *_ = line.split()
                if kind in ("cgroup", "cgroup2"):
                    os.mkdir(hierarchy + self.cgroup)
                    stack.callback(
                        wait_until, lambda at=hierarchy: _remove_cgroups(at + self.cgroup), hierarchy
                    )
            # By default, all pods together would get the CPU time of one process on a busy machine.
            for shares in Path("/sys/fs/cgroup").glob(f"cpu{self.cgroup}/cpu.shares"):
                shares.write_text(str(8 * 1024))
            # When this first process ends, so does every process, mount and interface inside.
            idle = ("bash", "-c", "echo started; while :; do sleep 3600; done")
            first = self._processes.spawn("sandbox", "unshare", *_NAMESPACES, "--fork", "--mount-proc", *idle)
            stack.callback(first.close)
            first.wait_for_log("started")
            self._pid = Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text().strip()
            for kind in ("uid", "gid"):
                Path(f"/proc/{self._pid}/{kind}_map").write_text("0 0 65536")
            self.run("sh", "-ec", _MOUNTS)
            stack.callback(_join_network, stack.enter_context(open("/proc/thread-self/ns/net")))
            with open(f"/proc/{self._pid}/ns/net") as network:
                _join_network(network)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def run(self, *command, **details):
        done = subprocess.run(self._inside(command), capture_output=True, text=True, **details)
        assert done.returncode == 0, done.stdout + done.stderr

    def spawn(self, name, *command):
        return self._processes.spawn(name, *self._inside(command))

    def _inside(self, command):
        path = f"PATH={os.environ['PATH']}:/usr/sbin"
        return ["nsenter", f"--target={self._pid}", *_NAMESPACES, "env", path, *map(str, command)]


def _join_network(file):
    # os.setns needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
        raise OSError(ctypes.get_errno(), "setns")


def _remove_cgroups(top):
    """False while a process is still dying in one."""
    with contextlib.suppress(OSError):
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)
    return not os.path.exists(top)
