"""Beam search on real vLLM, beside vLLM's own server."""

import sys

import httpx
import pytest

from tests.support.cluster import VLLM_DEADLINE_SECONDS
from tests.support.hub import download_model
from tests.support.openai_replies import CHAT, COMPLETIONS, body_for, fold, whole
from tests.support.processes import free_port, try_get

pytestmark = pytest.mark.vllm

FRANCE = "What is the capital of France?"
# Longer than a block of the prefix cache.
STORY = "The old lighthouse keeper climbed the stairs each night to light the lamp. " * 10 + "One night,"


@pytest.fixture(scope="module")
def vllm_serve(module_cluster):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    # The `vllm` command looks for a distribution of that name, and the CPU build has another.
    command = [sys.executable, "-m", "vllm.entrypoints.launchers.api_server.entry"]
    command += ["--model", download_model()]
    command += ["--host", "127.0.0.1", "--port", port, "--served-model-name", "smol", "--dtype", "float32"]
    command += ["--max-model-len", 512, "--kv-cache-memory-bytes", 2**29, "--enforce-eager"]
    environment = {
        "HF_HUB_OFFLINE": "1",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_WAIT_POLICY": "PASSIVE",
    }
    return module_cluster.spawn("vllm-serve", *command, env=environment, url=url)


def logprobs_of(choice):
    return choice.logprobs.get("token_logprobs") or [entry["logprob"] for entry in choice.logprobs["content"]]


@pytest.mark.parametrize(
    ("path", "prompt", "fields", "endings"),
    [
        (COMPLETIONS, "The capital of France is", {"n": 4, "max_tokens": 8}, {"length"}),
        (COMPLETIONS, [STORY, "Snow is"], {"n": 2, "max_tokens": 5, "temperature": 0}, {"length"}),
        (CHAT, FRANCE, {"n": 3, "max_tokens": 12}, {"stop", "length"}),
        (CHAT, FRANCE, {"n": 3, "max_tokens": 12, "length_penalty": 10}, {"length"}),
        (CHAT, FRANCE, {"n": 2, "max_tokens": 10, "ignore_eos": True}, {"length"}),
    ],
)
def test_beams_equal_those_of_vllm_serve(vllm_serve, vllm_cluster, path, prompt, fields, endings):
    vllm_serve.wait_until(lambda: try_get(f"{vllm_serve.url}/health"), "vllm serve", VLLM_DEADLINE_SECONDS)
    scored = {"logprobs": True, "top_logprobs": 1} if path == CHAT else {"logprobs": 1}
    body = body_for(path, prompt, use_beam_search=True, return_token_ids=True, **scored, **fields)
    ours = fold([whole(vllm_cluster, path, body)])
    # Without this, vLLM leaves EOS out of a beam's ids and its usage.
    body["include_stop_str_in_output"] = True
    response = httpx.post(vllm_serve.url + path, json=body, timeout=VLLM_DEADLINE_SECONDS, trust_env=False)
    theirs = fold([response.raise_for_status().json()])

    assert [each.token_ids for each in ours.choices] == [each.token_ids for each in theirs.choices]
    for our, their in zip(ours.choices, theirs.choices, strict=True):
        assert (our.text, our.finish[0]) == (their.text, their.finish[0])
        assert logprobs_of(our) == pytest.approx(logprobs_of(their), abs=2e-3)
    for count in ("prompt_tokens", "completion_tokens"):
        assert ours.usage[count] == theirs.usage[count]
    assert {each.finish[0] for each in ours.choices} == endings
