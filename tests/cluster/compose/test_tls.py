"""HTTPS at the balancer."""

import contextlib
import ssl

import httpx
import pytest
import trustme
from openai import OpenAI

from tests.support.compose import TLS
from tests.support.hub import SMOL
from tests.support.processes import wait_until

AUTHORITY = trustme.CA()


def write_certificate(folder, name):
    folder.mkdir(exist_ok=True)
    certificate = AUTHORITY.issue_cert(name)
    certificate.cert_chain_pems[0].write_to_path(folder / "fullchain.pem")
    certificate.private_key_pem.write_to_path(folder / "privkey.pem")
    (folder / "privkey.pem").chmod(0o600)


@pytest.fixture(scope="module")
def stack(open_cluster):
    with open_cluster(TLS, TLS_FOLDER="./tls") as cluster:
        write_certificate(cluster.folder / "tls", "127.0.0.1")
        cluster.publish("balancer", 8080, 8443)
        cluster.url = cluster.address("balancer", 8080)
        cluster.up()
        yield cluster


def over_tls(stack):
    trust = ssl.create_default_context()
    AUTHORITY.configure_trust(trust)
    return stack.client(stack.address("balancer", 8443, "https"), verify=trust)


def test_an_sdk_streams_over_tls(stack):
    with over_tls(stack) as client:
        sdk = OpenAI(base_url=client.base_url.join("/v1"), api_key=stack.key, http_client=client)
        messages = [{"role": "user", "content": "[[[Hello there]]]"}]
        chunks = list(sdk.chat.completions.create(model=SMOL, messages=messages, stream=True))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Hello there"


def test_a_renewed_certificate_is_served_after_a_reload(stack):
    write_certificate(stack.folder / "tls", "renewed.test")
    stack.run("exec", "-T", "balancer", "nginx", "-s", "reload")

    def is_renewed():
        with over_tls(stack) as client, contextlib.suppress(httpx.TransportError):
            return client.get("/v1/models", extensions={"sni_hostname": "renewed.test"}).is_success

    wait_until(is_renewed, "the new certificate")
