import pytest

from tests.support.releases import RELEASED, install_commit


@pytest.fixture(scope="session")
def old_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("released")


@pytest.fixture(scope="session")
def old_python(old_folder):
    """The command of a Python that has the released version installed."""
    return install_commit(RELEASED, old_folder)
