"""The README's compose commands, word for word, with real vLLM on the CPU."""

import os
import re
import shutil
import subprocess

import pytest
from openai import OpenAI

from tests.support.certificates import trusting, write_certificate
from tests.support.cluster import VLLM_DEADLINE_SECONDS
from tests.support.compose import CPU, TLS
from tests.support.deploy_tools import ROOT
from tests.support.docker_engine import LABEL
from tests.support.hub import SMOL
from tests.support.images import context_files


def commands():
    section = (ROOT / "README.md").read_text().partition("## Running a cluster")[2]
    return re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]


@pytest.fixture(scope="module")
def stack(open_cluster, images):
    frontend, worker = f"{LABEL}/quickstart-frontend", f"{LABEL}/quickstart-worker"
    with open_cluster(TLS, worker_image=worker, TLS_FOLDER="./tls") as cluster:
        for name in (*context_files(ROOT), ".dockerignore", ".env.example"):
            (cluster.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, cluster.folder / name)
        for name in ("frontend-1", "frontend-2", "keys"):
            cluster.change(name, image=frontend)
        cluster.change("frontend-1", build={"args": {"PYTHON_IMAGE": images.python}, "labels": [LABEL]})
        cluster.change("worker", build={"args": {"VLLM_IMAGE": images.vllm}, "labels": [LABEL]})
        write_certificate(cluster.folder / "tls", "127.0.0.1")
        cluster.publish("balancer", 8080, 8443)
        cluster.url = cluster.address("balancer", 8080)

        # The commands write .env anew, so what a user would set there comes from the shell.
        settings = (cluster.folder / ".env").read_text()
        environment = os.environ | dict(line.split("=", 1) for line in settings.splitlines())
        assert CPU in environment["COMPOSE_FILE"]
        try:
            result = subprocess.run(
                ["bash", "-ec", commands()],
                cwd=cluster.folder,
                env=environment,
                capture_output=True,
                text=True,
                # A worker that keeps failing counts as starting for two hours.
                timeout=VLLM_DEADLINE_SECONDS,
            )
        finally:
            (cluster.folder / ".env").write_text(settings)
        assert result.returncode == 0, result.stdout + result.stderr
        cluster.key = result.stdout.split()[-1]
        cluster.wait_for_model()
        yield cluster


def capital_of_france(client, key):
    sdk = OpenAI(base_url=client.base_url.join("/v1"), api_key=key, http_client=client, max_retries=0)
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    stream = sdk.chat.completions.create(
        model=SMOL, messages=messages, temperature=0, max_tokens=20, stream=True
    )
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


def test_the_printed_key_gets_an_answer_from_vllm(stack):
    with stack.client() as client:
        assert "Paris" in capital_of_france(client, stack.key)
        assert client.get("/v1/models", headers={"Authorization": ""}).status_code == 401
    assert [worker["engine"] for worker in stack.status()["workers"]] == ["vllm"]


def test_it_answers_over_tls_too(stack):
    with stack.client(stack.address("balancer", 8443, "https"), verify=trusting()) as client:
        assert "Paris" in capital_of_france(client, stack.key)


def test_the_engine_stops_cleanly(stack):
    stack.run("stop", "worker")
    assert stack.container("worker").attrs["State"]["ExitCode"] == 0
