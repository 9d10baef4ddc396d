"""What the tests take from Docker, where it runs."""

import contextlib
import functools
import re

from tests.support.deploy_tools import ROOT


@functools.cache
def docker_runs():
    import docker

    try:
        with contextlib.closing(docker.from_env(timeout=10)) as client:
            # Another machine's engine could not publish a port on this one's loopback.
            return client.api.base_url == "http+docker://localhost" and client.ping()
    except (docker.errors.DockerException, OSError):
        return False


def nats_image():
    return re.search(r"image: (nats:\S+)", (ROOT / "docker-compose.yml").read_text())[1]
