"""This machine's Docker engine. Images are tagged by what went into them, so a second run builds none."""

import contextlib
import fcntl
import hashlib
import subprocess
import tempfile
from pathlib import Path

# On all that the tests make: `docker image prune --all --filter label=tokenbus-test` removes their images.
LABEL = "tokenbus-test"


def docker(*arguments, check=True, **options):
    """Run the command and return what it printed."""
    result = subprocess.run(["docker", *map(str, arguments)], capture_output=True, text=True, **options)
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result.stdout.strip()


def what_is_missing():
    """Why containers cannot be built and run here, or None."""
    needs = {
        "info": "a running Docker engine",
        "compose version": "Docker Compose 2.24 or newer, which scripts/deploy-tools gets",
        "buildx version": "Docker's buildx, which scripts/deploy-tools gets",
    }
    for command, need in needs.items():
        try:
            docker(*command.split())
        except (AssertionError, FileNotFoundError):
            return f"The cluster's tests need {need}: `docker {command}` failed."
    return None


def has_image(tag):
    return bool(docker("images", "--quiet", tag))


def cached_image(name, ingredients, make):
    """The tag for these ingredients. `make(tag)` is called unless the engine has it."""
    tag = f"{LABEL}/{name}:{hashlib.sha256(repr(ingredients).encode()).hexdigest()[:12]}"
    with _alone(name):
        if not has_image(tag):
            make(tag)
    return tag


def derived_image(name, dockerfile, files=None):
    """Build a Dockerfile's text, with `files` (name to bytes) beside it."""

    def build(tag):
        with tempfile.TemporaryDirectory() as folder:
            for file, content in {"Dockerfile": dockerfile.encode(), **(files or {})}.items():
                Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, file).write_bytes(content)
            docker("build", "--label", LABEL, "--tag", tag, folder)

    return cached_image(name, (dockerfile, files), build)


@contextlib.contextmanager
def _alone(name):
    """Two test runs at once would both build."""
    with Path(tempfile.gettempdir(), f"{LABEL}-{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
