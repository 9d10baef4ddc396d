import json

import httpx
import pytest

from tests.support.cluster import ALL_ABILITIES, Cluster
from tests.support.keys import entry, secret_of

KEYS = {
    "a": {},
    "ab": {},
    "rotated": {},
    "narrow": {"models": ["alias"]},
    "requests": {"requests_per_minute": 12},
    "restart": {"tokens_per_minute": 10},
    "refused": {"requests_per_minute": 2, "tokens_per_minute": 30},
    "once": {"requests_per_minute": 1},
    "tokens": {"tokens_per_minute": 120},
    "speech": {"tokens_per_minute": 600},
    "stream": {"tokens_per_minute": 300},
    "hang-up": {"tokens_per_minute": 300},
    "stop": {"tokens_per_minute": 600},
    "single": {"max_concurrent": 1},
    "concurrent": {"max_concurrent": 2},
}


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Two frontends with keys, and a simulator that serves "smol" and "alias". "absent" has no worker."""
    with Cluster(tmp_path_factory.mktemp("site"), jetstream=True) as cluster:
        cluster.keys = cluster.folder / "keys.toml"
        cluster.keys.write_text("".join(entry(name, **fields) for name, fields in KEYS.items()))
        template = cluster.folder / "template.json"
        template.write_text(json.dumps({"model": "smol", "max_tokens": 2}))
        names = ["--served-model-name", "smol", "alias"]
        cluster.add_worker("--sim-step-ms", 2, *names, "--sim-abilities", *ALL_ABILITIES, wait=False)
        options = ["--api-keys", cluster.keys, "--request-template", template, "--log-level", "debug"]
        options += ["--enable-log-requests", "--cors-origin", "https://App.example/"]
        cluster.add_frontend(*options, wait=False)
        impatient = ["--body-timeout-seconds", 1, "--wait-seconds", 1, "--expect-model", "absent"]
        cluster.add_frontend(*options, *impatient, wait=False)
        cluster.wait_for_model("smol", key=secret_of("a"))
        yield cluster


@pytest.fixture(scope="session")
def http():
    with httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0)) as client:
        yield client
