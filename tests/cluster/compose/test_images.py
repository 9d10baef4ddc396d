"""What our Dockerfiles put into the images."""

from tests.support.deploy_tools import ROOT
from tests.support.docker_engine import docker
from tests.support.images import context_files

_LIST = (
    "from importlib.metadata import *; [print(f'{each.name}=={each.version}') for each in distributions()]"
)


def packages(image):
    listed = docker("run", "--rm", "--network=none", "--entrypoint=python3", image, "-c", _LIST)
    return {line.replace("_", "-") for line in listed.lower().split() if not line.startswith("tokenbus==")}


def pins(name):
    return set((ROOT / "requirements" / name).read_text().splitlines())


def test_the_frontend_image_is_pinned_and_light(images):
    installed = packages(images.frontend)
    assert installed <= pins("frontend.txt"), "run make lock"
    versions = dict(line.split("==") for line in installed)
    assert versions["tokenizers"].startswith("1.")
    assert "opentelemetry-sdk" in versions
    assert not versions.keys() & {"pip", "torch", "transformers", "vllm"}


def test_the_worker_image_keeps_the_packages_of_its_base_and_pins_the_rest(images):
    before, after = packages(images.simulator_base), packages(images.simulator)
    assert not before <= pins("cpu.txt"), "the base must differ from the pins for this test to tell"
    assert before < after
    assert after - before <= pins("cpu.txt"), "run make lock"


def test_a_build_sees_only_the_product():
    seen = {name.split("/")[0] for name in context_files(ROOT)}
    assert {name for name in seen if name.startswith(".")} <= {".dockerignore"}
    assert not seen & {"deploy", "docs", "tests"}
