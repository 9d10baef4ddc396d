"""One release on a real node, in a cluster that has only IPv6. The tests share it, and leave it serving."""

import os

import pytest

from tests.support.control_plane import Release
from tests.support.docker_engine import derived_image, docker
from tests.support.hub import SMOL
from tests.support.node import running_node, url_of

SMALL = {"requests": {"cpu": "100m", "memory": "64Mi"}}


def values_for(images):
    def part(tag):
        repository, _, version = tag.rpartition(":")
        return {
            "image": {"repository": repository, "tag": version, "pullPolicy": "Never"},
            "resources": SMALL,
        }

    return {
        "models": [
            {
                "model": SMOL,
                "name": "Org/Smol+1.5",
                "aliases": ["smol"],
                "replicas": 2,
                "options": {"sim-abilities": ["generate", "images"]},
                "chatTemplate": "{{ messages[-1].content }} [[[From the chart.]]]",
            },
            {"model": SMOL, "name": "mini", "options": {"sim-abilities": ["embed"]}},
        ],
        "worker": {
            **part(images.simulator),
            "gpus": 0,
            "options": {"engine": "sim", "sim-step-ms": 20},
            "env": {"HF_HUB_OFFLINE": 1},
            # Shorter than the load's long answers, which must then be handed over.
            "drainSeconds": 2,
        },
        "frontend": {
            **part(images.frontend),
            "lameDuckSeconds": 5,
            "requestTemplate": {"model": "smol"},
            "options": {"wait-seconds": 120},
        },
        "nats": {"bundled": {**part(images.nats), "passwordSecret": {"name": "bus"}}},
        "modelCache": {"newClaim": {"enabled": True, "accessMode": "ReadWriteOnce"}},
    }


class Site(Release):
    def __init__(self, node, images):
        super().__init__(node.plane, "tokenbus")
        self.values = values_for(images)
        self.keys = node.folder / "keys.toml"
        self._images = images

    def add_key(self, name):
        run = ("run", "--rm", "--network=none", f"--user={os.getuid()}", f"--volume={self.keys.parent}:/out")
        return docker(*run, self._images.frontend, "keys", "add", name, "--api-keys", "/out/keys.toml")

    def deploy(self):
        self.install(self.values, "--set-file", f"apiKeys.content={self.keys}")

    def wait_for_rollout(self):
        selector = "--selector=app.kubernetes.io/name=tokenbus"
        self.kubectl("rollout", "status", "statefulset,deployment", selector, "--timeout=400s")

    def report(self):
        logs = (
            "logs",
            "--selector=app.kubernetes.io/name=tokenbus",
            "--prefix",
            "--tail=30",
            "--ignore-errors",
        )
        return "\n".join(self.kubectl(*each, check=False) for each in (("get", "pods,events"), logs))


@pytest.fixture(scope="module")
def running_site(images, tmp_path_factory):
    pause = derived_image("pause", f'FROM {images.python}\nENTRYPOINT ["sleep", "infinity"]')
    tags = (images.frontend, images.simulator, images.nats)
    with running_node(tmp_path_factory.mktemp("node"), pause, tags) as node:
        for number in range(3):
            node.add_volume(f"nats-{number}", "10Gi")
        # The node has no way to the model hub, so its cache starts with the tokenizer.
        cache = node.add_volume("models", "200Gi")
        copy = (
            "--entrypoint=cp",
            "--user=0",
            f"--volume={cache}:/cache",
            images.simulator,
            "-a",
            "/models/hub",
            "/cache",
        )
        docker("run", "--rm", "--network=none", *copy)
        site = Site(node, images)
        # NATS would read this password as a number if it were not quoted.
        site.password = "12e4-k_9"
        site.kubectl("create", "secret", "generic", "bus", f"--from-literal=password={site.password}")
        site.key = site.add_key("team-a")
        site.deploy()
        try:
            site.wait_for_rollout()
        except AssertionError as error:
            pytest.fail(f"{error}\n{site.report()}\n{node.processes.logs()}", pytrace=False)
        site.url = url_of(site.get("service/tokenbus")["spec"]["clusterIP"], 80)
        yield site


@pytest.fixture
def site(running_site, request):
    failures = request.session.testsfailed
    yield running_site
    if request.session.testsfailed > failures:
        print(running_site.report())
