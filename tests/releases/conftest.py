import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.conftest import _reported_cluster
from tests.releases.names import PACKAGES
from tests.support.releases import RELEASED, ROOT, install_commit

# `python -m tokenbus`, which first says where its code is.
_TOKENBUS = f"""import importlib, runpy, sys
for package in {PACKAGES}:
    print("Code:", importlib.import_module(package).__file__, file=sys.stderr)
runpy.run_module("tokenbus", run_name="__main__")
"""


@dataclass(frozen=True)
class Version:
    python: tuple
    folder: Path

    @property
    def command(self):
        return (*self.python, "-c", _TOKENBUS)

    def assert_runs(self, process):
        process.wait_ready()
        files = [Path(each) for each in re.findall(r"^Code: (.*)", process.log, re.MULTILINE)]
        assert [each.is_relative_to(self.folder) for each in files] == [True] * len(PACKAGES), files


@pytest.fixture(scope="session")
def versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    return {"old": Version(install_commit(RELEASED, folder), folder), "new": Version((sys.executable,), ROOT)}


@pytest.fixture(scope="module")
def bus(tmp_path_factory):
    with _reported_cluster(tmp_path_factory, jetstream=True) as cluster:
        yield cluster
