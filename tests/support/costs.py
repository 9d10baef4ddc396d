"""What a stretch of work costs a process, in memory and in CPU, as Linux counts them."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

MB = 2**20


@dataclass
class Cost:
    peak_bytes: int = 0
    # How far the peak was above what the process had before.
    added_bytes: int = 0
    cpu_seconds: float = 0.0


@contextlib.contextmanager
def cost_to(process):
    """Gives a `Cost`, which is filled in when the block ends."""
    folder, cost = Path(f"/proc/{process.pid}"), Cost()
    # Starts the peak anew.
    (folder / "clear_refs").write_text("5")
    resident, seconds = _status(folder, "VmRSS"), _cpu_seconds(folder)
    yield cost
    cost.peak_bytes = _status(folder, "VmHWM")
    cost.added_bytes, cost.cpu_seconds = cost.peak_bytes - resident, _cpu_seconds(folder) - seconds


def _status(folder, name):
    return int(re.search(rf"{name}:\s+(\d+) kB", (folder / "status").read_text())[1]) * 1024


def _cpu_seconds(folder):
    user, system = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
