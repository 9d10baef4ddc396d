"""An earlier commit, taken from this repository's history and installed away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASED = "b820ad0"
UV = shutil.which("uv", path=Path(sys.executable).parent) or ROOT / "scripts/uv"


class UnknownCommit(Exception):
    pass


def uv(*arguments):
    result = subprocess.run([UV, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def export(commit, folder):
    """Writes the commit's files into `folder`."""
    command = ["git", "-C", ROOT, "archive", "--end-of-options", commit]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        raise UnknownCommit(
            f"The history of {ROOT} has no commit {commit} ({archive.stderr.decode().strip()}). "
            "In a shallow clone, run `git fetch --unshallow`."
        )
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def install_commit(commit, folder):
    """Exports to `folder`/source and installs in `folder`/venv, which borrows this environment's libraries.

    Returns the command of its Python. That drops PYTHONPATH, which -I would still hand on to children.
    """
    source, venv = export(commit, folder / "source"), folder / "venv"
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, "--no-deps", source)
    # A folder named in a .pth file comes last, and its own .pth files (the editable install) are not read.
    libraries = [each for each in sys.path if Path(each).name in ("site-packages", "dist-packages")]
    [site] = venv.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text("\n".join(libraries) + "\n")
    return ("env", "-u", "PYTHONPATH", venv / "bin/python", "-P")
