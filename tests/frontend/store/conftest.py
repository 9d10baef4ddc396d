import pytest

from tests.support.cluster import Cluster


@pytest.fixture(scope="module")
def jetstream(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("store"), jetstream=True, max_payload=65536) as cluster:
        yield cluster
