"""What the shared path promises holds on every generating route."""

import json
import re

import httpx
import pytest

from tests.support import tool_model
from tests.support.cluster import Cluster
from tests.support.every_route import (
    CLASSIFYING_SPEAKERS,
    EMBEDDING_SPEAKERS,
    SPEAKERS,
    body_for,
    calls,
    objects_in,
    speaker_for,
)

TEMPLATE = {"model": "agent", "temperature": 0.25, "max_completion_tokens": 3}


@pytest.fixture(scope="module")
def frontend(agent_cluster, tmp_path_factory):
    """A further frontend on the shared bus, with a request template and every log on."""
    with Cluster(tmp_path_factory.mktemp("routes"), nats=False) as own:
        own.nats_url = agent_cluster.nats_url
        template = own.folder / "template.json"
        template.write_text(json.dumps(TEMPLATE))
        yield own.add_frontend(
            "--request-template", template, "--enable-log-requests", "--enable-log-outputs"
        )


@pytest.mark.parametrize(("path", "stream"), calls())
def test_every_route_applies_the_template_logs_and_counts_alike(frontend, path, stream):
    text = tool_model.script("one two three four five")
    prompt = httpx.post(f"{frontend.url}/tokenize", json={"messages": [{"role": "user", "content": text}]})
    logged_before = len(frontend.log)

    response = httpx.post(frontend.url + path, json=body_for(frontend.url, path, text, stream), timeout=60)

    assert response.status_code == 200, response.text
    assert speaker_for(path).usage(objects_in(response.text)) == (prompt.json()["count"], 3)
    received, *generated = re.findall(r"request_log: (.*)", frontend.log[logged_before:])
    request_id, params = re.fullmatch(r"Received request (\S+): params: (.*)", received).groups()
    assert "temperature=0.25" in params
    unstreamed = [": output: 'one two three', finish_reason: length"]
    streamed = [
        " (streaming delta): output: 'one', finish_reason: None",
        " (streaming delta): output: ' two', finish_reason: None",
        " (streaming delta): output: ' three', finish_reason: length",
        " (streaming complete): output: 'one two three', finish_reason: streaming_complete",
    ]
    assert generated == [
        f"Generated response {request_id}{end}" for end in (streamed if stream else unstreamed)
    ]


@pytest.mark.parametrize("path", EMBEDDING_SPEAKERS)
def test_an_embedding_takes_the_templates_model_and_is_logged_without_its_values(frontend, path):
    logged_before = len(frontend.log)

    response = httpx.post(frontend.url + path, json=body_for(frontend.url, path, "Hi", False), timeout=60)

    assert response.status_code == 200, response.text
    received, generated = re.findall(r"request_log: (.*)", frontend.log[logged_before:])
    request_id = re.match(r"Received request (\S+): params: model='agent'", received)[1]
    assert generated == f"Generated response {request_id}: output: '<576 dimensions>', finish_reason: stop"


@pytest.mark.parametrize("path", CLASSIFYING_SPEAKERS)
def test_a_score_takes_the_templates_model_and_is_logged_without_its_query(frontend, path):
    body, logged_before = body_for(frontend.url, path, "A secret", False), len(frontend.log)

    response = httpx.post(frontend.url + path, json=body, timeout=60)

    assert response.status_code == 200, response.text
    received, generated = re.findall(r"request_log: (.*)", frontend.log[logged_before:])
    assert received.startswith(f"Received request {response.json()['id']}: params: model='agent'")
    assert "secret" not in received
    output = re.fullmatch(r"Generated response \S+: output: '(.*)', finish_reason: stop", generated)[1]
    [item] = response.json().get("results") or response.json()["data"]
    assert output == (item.get("label") or f"{item.get('score') or item['relevance_score']:.6g}")


@pytest.mark.vllm
@pytest.mark.parametrize("path", SPEAKERS)
def test_every_dialect_answers_from_real_vllm(vllm_cluster, path):
    greedy = {"temperature": 0, "options": {"temperature": 0}, "sampling_params": {"temperature": 0}}
    body = body_for(vllm_cluster.url, path, "What is the capital of France?", False, model="smol", **greedy)
    response = httpx.post(vllm_cluster.url + path, json=body, timeout=300)
    assert response.status_code == 200, response.text
    answer = response.text
    if path == "/inference/v1/generate":
        tokens = response.json()["choices"][0]["token_ids"]
        answer = httpx.post(f"{vllm_cluster.url}/detokenize", json={"tokens": tokens}).text
    assert "The capital of France is Paris." in answer
