"""Finds nats-server, or gets the distribution's build of it without root."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tokenbus_protocol.errors import StartupError

NAME = "nats-server"
# Debian installs it in /usr/sbin, which is not on an ordinary user's PATH.
SYSTEM_FOLDERS = ("/usr/local/sbin", "/usr/sbin")
ADVICE = (
    "Install nats-server 2.9 or newer (https://github.com/nats-io/nats-server/releases) on PATH, "
    "or give --nats the URL of a running one."
)


def find_nats_server() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tokenbus"
    found = shutil.which(NAME, path=os.pathsep.join([*os.get_exec_path(), *SYSTEM_FOLDERS, str(cache)]))
    return Path(found) if found else unpack_from_apt(cache)


def unpack_from_apt(cache: Path) -> Path:
    """apt checks the package against the signed archives that this machine already trusts."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise StartupError(f"{NAME} was not found, and there is no apt to get it with. {ADVICE}")
    print(f"{NAME} was not found: unpacking your distribution's package into {cache}", file=sys.stderr)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as name:
            scratch = Path(name)
            _run(scratch, "dpkg-deb", "--extract", str(_download_package(scratch)), "root")
            binary = next(scratch.glob(f"root/**/*bin/{NAME}"), None)
            if binary is None:
                raise OSError(f"the package holds no {NAME}")
            # A rename, so that another `up` never finds half a file.
            return binary.replace(cache / NAME)
    except OSError as error:
        raise StartupError(f"{NAME} was not found, and apt could not get it: {error}. {ADVICE}") from None


def _download_package(scratch: Path) -> Path:
    try:
        _run(scratch, "apt-get", "download", NAME)
    except OSError:
        # The system's package lists are empty or stale and only root may update them, so make our own.
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "cache/archives/partial").mkdir(parents=True)
        private = [f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}/cache"]
        # Its exit code also reflects unrelated sources and root's hooks; the download is the real test.
        subprocess.run(["apt-get", *private, "update"], capture_output=True, check=False)
        _run(scratch, "apt-get", *private, "download", NAME)
    return next(scratch.glob("*.deb"))


def _run(folder: Path, *command: str) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode:
        raise OSError(result.stderr.strip().rpartition("\n")[2] or f"{command[0]} failed")
