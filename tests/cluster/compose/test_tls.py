"""HTTPS at the balancer."""

import contextlib

import httpx
import pytest
from openai import OpenAI

from tests.support.certificates import trusting, write_certificate
from tests.support.compose import TLS
from tests.support.hub import SMOL
from tests.support.processes import wait_until


@pytest.fixture(scope="module")
def stack(open_cluster):
    with open_cluster(TLS, TLS_FOLDER="./tls") as cluster:
        write_certificate(cluster.folder / "tls", "127.0.0.1")
        cluster.publish("balancer", 8080, 8443)
        cluster.url = cluster.address("balancer", 8080)
        cluster.up()
        yield cluster


def over_tls(stack):
    return stack.client(stack.address("balancer", 8443, "https"), verify=trusting())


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
