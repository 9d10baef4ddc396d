import pytest


@pytest.fixture(scope="package")
def stack(open_cluster):
    """The shipped cluster, up, with one simulator. Shared, so a test that stops a part starts it again."""
    with open_cluster(FRONTEND_ARGS="--enable-log-requests") as cluster:
        cluster.up()
        yield cluster
