"""The NATS server of `tokenbus up`: on loopback, with JetStream data that outlasts the run."""

import fcntl
import itertools
import json
import os
from pathlib import Path
from typing import IO

from tokenbus.up.nats_binary import find_nats_server
from tokenbus.up.ports import LOOPBACK
from tokenbus.up.supervisor import Supervisor
from tokenbus_protocol.errors import StartupError

# With the usual port, `tokenbus status` and further workers need no --nats.
USUAL_PORT = 4222
ANY_PORT = -1
CONFIG = """\
host: {host}
port: {port}
# A frozen subscriber stalls its publishers for this long.
write_deadline: "2s"
jetstream {{ store_dir: "." }}
ports_file_dir: "."
"""


def start_nats(supervisor: Supervisor, state_dir: Path | None) -> str:
    """Start it and return its URL."""
    binary = find_nats_server().absolute()
    state_dir = (
        state_dir or Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "tokenbus"
    )
    try:
        folder, lock = _claim_folder(state_dir)
        with lock:
            url = _serve(supervisor, binary, folder, lock, USUAL_PORT)
            url = url or _serve(supervisor, binary, folder, lock, ANY_PORT)
    except OSError as error:
        raise StartupError(f"cannot keep data in {state_dir} (--state-dir): {error.strerror}") from None
    if url is None:
        last_line = (folder / "nats.log").read_text(errors="replace").strip().rpartition("\n")[2]
        raise StartupError(f"{binary} did not start: {last_line}")
    return url


def _claim_folder(state_dir: Path) -> tuple[Path, IO[str]]:
    """The first store that no other `up` is using."""
    for number in itertools.count(1):
        folder = state_dir / f"nats-{number}"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
        else:
            break
    return folder, lock


def _serve(supervisor: Supervisor, binary: Path, folder: Path, lock: IO[str], port: int) -> str | None:
    """The URL, or None if the server exits, as it does when the port is taken."""
    (folder / "nats.conf").write_text(CONFIG.format(host=LOOPBACK, port=port))
    for stale in folder.glob("*.ports"):
        stale.unlink()
    with (folder / "nats.log").open("w") as log:
        # The server inherits the lock, so the store stays claimed for exactly as long as it runs.
        command = [str(binary), "--config", "nats.conf"]
        child = supervisor.start(
            "NATS", command, cwd=folder, stdout=log, stderr=log, pass_fds=[lock.fileno()]
        )
    try:
        supervisor.wait_until(lambda: _announced_url(folder) is not None)
    except StartupError:
        supervisor.stop([child])
        return None
    return _announced_url(folder)


def _announced_url(folder: Path) -> str | None:
    """Read from the server's own file: an answer on the port could come from someone else's NATS."""
    try:
        return str(json.loads(next(folder.glob("*.ports")).read_text())["nats"][0])
    except (StopIteration, OSError, ValueError, LookupError):
        return None
