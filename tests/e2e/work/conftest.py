import pytest

from tests.support import tool_model
from tests.support.cluster import ALL_ABILITIES, Cluster
from tests.support.keys import entry, secret_of

KEYS = {
    **{name: {} for name in ("free", "other", "lister", "charged", "killed", "frozen", "revoked", "earlier")},
    "single": {"max_concurrent": 1},
    "pair": {"max_concurrent": 2},
    "poor": {"tokens_per_day": 2000},
    "narrow": {"models": ["agent"]},
}


def add_frontend(cluster, *options):
    log = cluster.folder / f"usage-{len(cluster.processes)}.jsonl"
    own = ["--api-keys", cluster.keys, "--usage-log", log, "--lame-duck-seconds", 0]
    return cluster.add_frontend(*own, "--keep-alive-seconds", 0.2, *options, wait=False)


@pytest.fixture(scope="session")
def whole_site(tmp_path_factory):
    # Small messages, so that entries take several.
    with Cluster(tmp_path_factory.mktemp("work"), jetstream=True, max_payload=65536) as cluster:
        cluster.keys = cluster.folder / "keys.toml"
        cluster.keys.write_text("".join(entry(name, **fields) for name, fields in KEYS.items()))
        options = ["--sim-step-ms", 4, "--sim-vary", "--max-num-seqs", 32, "--sim-abilities", *ALL_ABILITIES]
        cluster.add_worker(*options, *tool_model.worker_arguments(cluster.folder), wait=False)
        yield cluster


@pytest.fixture
def site(whole_site):
    """Two frontends with keys, which a test may kill, and a simulator that serves "agent" and "m"."""
    cluster = whole_site
    cluster.frontends = [each for each in cluster.frontends if each.running]
    while len(cluster.frontends) < 2:
        add_frontend(cluster)
    cluster.wait_for_model("agent", key=secret_of("free"))
    yield cluster
    print(cluster.logs())
