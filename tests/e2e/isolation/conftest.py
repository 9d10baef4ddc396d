import pytest

from tests.support.cluster import ALL_ABILITIES, Cluster
from tests.support.keys import entry, secret_of
from tests.support.tool_model import worker_arguments

KEYS = {"noisy": {}, "light": {}, "single": {"max_concurrent": 1}}


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A frontend with keys and a usage log, and an unpaced simulator of "agent" with a 128k context."""
    with Cluster(tmp_path_factory.mktemp("isolation"), jetstream=True) as cluster:
        cluster.keys, cluster.usage_log = cluster.folder / "keys.toml", cluster.folder / "usage.jsonl"
        cluster.keys.write_text("".join(entry(name, **fields) for name, fields in KEYS.items()))
        options = ["--sim-step-ms", 0, "--max-model-len", 131072, "--sim-abilities", *ALL_ABILITIES]
        cluster.add_worker(*options, *worker_arguments(cluster.folder), wait=False)
        # On a busy machine, large bodies wait long for each other's memory.
        patience = ["--wait-seconds", 120]
        cluster.add_frontend("--api-keys", cluster.keys, "--usage-log", cluster.usage_log, *patience)
        cluster.wait_for_model("agent", key=secret_of("light"))
        yield cluster
