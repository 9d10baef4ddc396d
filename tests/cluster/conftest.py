"""Tests that need Docker. `make test-cluster` runs them, and `make test` leaves them out."""

import contextlib
import os

import pytest

from tests.support.compose import VARIABLES
from tests.support.compose_cluster import ComposeCluster
from tests.support.docker_engine import what_is_missing
from tests.support.images import Images, uses_stand_ins
from tests.support.releases import RELEASED, export

_open_clusters = []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed and _open_clusters:
        report.sections.append(("Container logs", "\n".join(each.logs() for each in _open_clusters)))
    return report


@pytest.fixture(scope="session")
def images(request):
    """Today's images: `.frontend`, `.simulator`, `.nats`, `.nginx`."""
    if missing := what_is_missing():
        pytest.fail(missing, pytrace=False)
    kind = "stand-ins" if uses_stand_ins() else "the real ones"
    request.config.get_terminal_writer().line(f"\nBase images: {kind}")
    with pytest.MonkeyPatch.context() as patch:
        # The shell's variables would beat those in a cluster's .env.
        for name in [*VARIABLES, *(name for name in os.environ if name.startswith("COMPOSE_"))]:
            patch.delenv(name, raising=False)
        yield Images()


@pytest.fixture(scope="session")
def released_images(images, tmp_path_factory):
    """The same, from the last release's sources and Dockerfiles."""
    return Images(export(RELEASED, tmp_path_factory.mktemp("released") / "source"))


@pytest.fixture(scope="session")
def open_cluster(images, tmp_path_factory):
    """`with open_cluster(**options) as cluster` gives a ComposeCluster. A failure shows its logs."""

    @contextlib.contextmanager
    def opened(*overrides, images=images, **options):
        with ComposeCluster(tmp_path_factory.mktemp("compose"), images, *overrides, **options) as cluster:
            _open_clusters.append(cluster)
            try:
                yield cluster
            except Exception as error:
                # The cluster is gone by the time that this failure is reported.
                error.add_note(cluster.logs())
                raise
            finally:
                _open_clusters.remove(cluster)

    return opened
