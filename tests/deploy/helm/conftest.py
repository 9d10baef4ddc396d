from pathlib import Path

import pytest

from tests.support.helm import render
from tests.support.rendered_pods import RenderedPods

VALUES = {
    "defaults": {},
    "everything": Path(__file__).with_name("everything.yaml").read_text(),
    "external": {
        "nats": {
            "external": {
                "url": "tls://a.example:4222,tls://b.example:4222",
                "credentialsSecret": {"name": "bus"},
                "caSecret": {"name": "bus-tls"},
                "certSecret": {"name": "bus-tls"},
                "keySecret": {"name": "bus-tls"},
            }
        },
        "modelCache": {"existingClaim": "cache"},
    },
    "smallest": {
        "apiKeys": {"content": ""},
        "frontend": {"replicas": 1, "resources": None, "options": None, "env": None},
        "worker": {"options": None, "resources": None},
        "nats": {"bundled": {"replicas": 1, "persistence": {"enabled": False}}},
        "modelCache": {"hostPath": "/var/cache/models"},
    },
}
OPERATORS_SECRETS = {
    "keys": {"team.toml": ""},
    "hub": {"token": "hf_1"},
    "bus": {"word": "sesame", "nats.creds": "credentials"},
    "bus-tls": {"ca.crt": "ca", "tls.crt": "cert", "tls.key": "key"},
}


@pytest.fixture(scope="session")
def installs():
    """The pods of each set of values. None is started."""
    return {name: RenderedPods(render(values), OPERATORS_SECRETS) for name, values in VALUES.items()}


@pytest.fixture(params=VALUES)
def values(request):
    return VALUES[request.param]


@pytest.fixture(params=VALUES)
def install(request, installs):
    return installs[request.param]


@pytest.fixture
def manifests(install):
    return install.manifests


@pytest.fixture
def everything(installs):
    return installs["everything"].manifests
