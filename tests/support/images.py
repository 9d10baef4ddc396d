"""Our images, built from our Dockerfiles on the real base images or, with no registry, on stand-ins."""

import functools
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

from docker.utils.build import exclude_paths

from tests.support import stand_ins
from tests.support.deploy_tools import ROOT
from tests.support.docker_engine import LABEL, cached_image, docker
from tests.support.releases import RELEASED, export


@functools.cache
def uses_stand_ins():
    """BASE_IMAGES=real or BASE_IMAGES=stand-in saves asking the registry."""
    if choice := os.environ.get("BASE_IMAGES"):
        return {"real": False, "stand-in": True}[choice]
    try:
        docker("pull", _shipped("docker-compose.yml", "nats"), timeout=60)
    except (AssertionError, subprocess.TimeoutExpired):
        return True
    return False


def context_files(source):
    """What .dockerignore lets into a build."""
    patterns = [line for line in (source / ".dockerignore").read_text().splitlines() if line[:1] != "#"]
    return sorted(name for name in exclude_paths(str(source), patterns) if (source / name).is_file())


class Images:
    """Each attribute is a tag, built when first read. `source` is a checkout, or an export of a commit."""

    def __init__(self, source=ROOT):
        self.source = source

    @cached_property
    def frontend(self):
        return self._build("frontend", "deploy/frontend.Dockerfile", PYTHON_IMAGE=self.python)

    @cached_property
    def simulator(self):
        """The worker's Dockerfile on a base without vLLM, for `--engine sim`."""
        return self._build(
            "simulator",
            "deploy/worker.Dockerfile",
            VLLM_IMAGE=self.simulator_base,
            PINS="requirements/cpu.txt",
        )

    @cached_property
    def simulator_base(self):
        return stand_ins.simulator_base(self.python)

    @cached_property
    def python(self):
        return _base(stand_ins.python, "deploy/frontend.Dockerfile", "python")

    @cached_property
    def vllm(self):
        return _base(stand_ins.vllm, "deploy/compose.cpu.yml", "vllm/vllm-openai-cpu")

    @cached_property
    def nats(self):
        return _base(stand_ins.nats, "docker-compose.yml", "nats")

    @cached_property
    def nginx(self):
        return _base(stand_ins.nginx, "docker-compose.yml", "nginx")

    def _build(self, name, dockerfile, **arguments):
        options = [f"--build-arg={argument}={value}" for argument, value in arguments.items()]
        contents = [
            (file, hashlib.sha256((self.source / file).read_bytes()).digest())
            for file in (dockerfile, *context_files(self.source))
        ]

        def build(tag):
            docker(
                "build", "--label", LABEL, "--file", dockerfile, "--tag", tag, *options, ".", cwd=self.source
            )

        return cached_image(name, (options, contents), build)


def _base(stand_in, file, name):
    return stand_in() if uses_stand_ins() else _shipped(file, name)


def _shipped(file, name):
    return re.search(rf"(?:image: |IMAGE[:=] ?)({name}:\S+)", (ROOT / file).read_text())[1]


if __name__ == "__main__":
    # Builds ahead of the tests, which then find the images made.
    for wanted in ("frontend", "simulator", "vllm"):
        getattr(Images(), wanted)
    with tempfile.TemporaryDirectory() as folder:
        released = Images(export(RELEASED, Path(folder, "source")))
        for wanted in ("frontend", "simulator"):
            getattr(released, wanted)
