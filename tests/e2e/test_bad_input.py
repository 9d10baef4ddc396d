"""Bad input is refused before the 200, names its field, and harms no other request."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.openai_replies import (
    CHAT,
    COMPLETIONS,
    body_for,
    get,
    post,
    refusal,
    scripted,
    whole,
)

BAD_FIELDS = [
    (CHAT, {"model": None}, "model"),
    (CHAT, {"messages": []}, "messages"),
    (CHAT, {"messages": [{"role": "wizard", "content": "hi"}]}, "messages[0].role"),
    (CHAT, {"temperature": "hot"}, "temperature"),
    (CHAT, {"top_logprobs": 2}, "top_logprobs"),
    (CHAT, {"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
    (CHAT, {"max_completion_tokens": -1}, "max_completion_tokens"),
    (CHAT, {"min_tokens": 5, "max_tokens": 4}, "min_tokens"),
    (CHAT, {"seed": 2**63}, "seed"),
    (CHAT, {"seed": 10**30}, "seed"),
    (CHAT, {"n": 10**9}, "n"),
    (CHAT, {"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
    (CHAT, {"structured_outputs": {"regex": "("}}, "structured_outputs"),
    (COMPLETIONS, {"prompt": 1}, "prompt"),
    (COMPLETIONS, {"prompt": ""}, "prompt"),
    (COMPLETIONS, {"prompt": ["fine", []]}, "prompt"),
    (COMPLETIONS, {"prompt": [-1]}, "prompt"),
    (COMPLETIONS, {"prompt": [[1], [2**63]]}, "prompt"),
    (COMPLETIONS, {"prompt": ["a"] * 2049}, "prompt"),
    (COMPLETIONS, {"stop": ["a"] * 257}, "stop"),
    (COMPLETIONS, {"logit_bias": {"999999": 1}}, "logit_bias"),
    (COMPLETIONS, {"stop_token_ids": [999999]}, "stop_token_ids"),
    ("/tokenize", {"prompt": None}, "prompt"),
    ("/detokenize", {"tokens": [999999]}, "tokens"),
    ("/detokenize", {"tokens": [-1]}, "tokens"),
]


@pytest.mark.parametrize(("path", "fields", "field"), BAD_FIELDS)
def test_a_bad_field_gets_a_400_that_names_it_even_when_streaming(sim_cluster, path, fields, field):
    error = refusal(post(sim_cluster, path, body_for(path, "hi", stream=True, **fields)))
    assert (error["param"], error["type"]) == (field, "invalid_request_error")
    assert error["message"].startswith(f"Invalid request format: `{field}")


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS, "/tokenize"])
@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b'{"seed": NaN}', b'{"prompt": "\\ud800"'])
def test_a_body_that_is_not_json_gets_a_400(sim_cluster, path, body):
    assert refusal(post(sim_cluster, path, body))["message"].startswith("Invalid JSON: ")


@pytest.mark.parametrize("body", [b"[]", b"null", b'"hi"'])
def test_a_body_that_is_not_an_object_gets_a_400(sim_cluster, body):
    assert "object" in refusal(post(sim_cluster, CHAT, body))["message"]


@pytest.mark.parametrize("depth", [900, 100_000])
def test_deep_nesting_gets_a_400(sim_cluster, depth):
    schema = {"type": "json_schema", "json_schema": {"schema": "HERE"}}
    text = json.dumps(body_for(CHAT, "hi", response_format=schema))
    body = text.replace('"HERE"', '{"items":' * depth + "{}" + "}" * depth)
    assert refusal(post(sim_cluster, CHAT, body.encode()))["message"].startswith("Invalid ")


def test_a_body_past_the_limit_gets_a_413(sim_cluster):
    assert str(32 * 2**20) in refusal(post(sim_cluster, CHAT, b" " * (32 * 2**20 + 1)), 413)["message"]


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS, "/tokenize"])
def test_an_unknown_model_gets_a_404(sim_cluster, path):
    error = refusal(post(sim_cluster, path, body_for(path, "hi", model="absent")), 404)
    assert (error["code"], "absent" in error["message"]) == ("model_not_found", True)


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
def test_a_streamed_prompt_past_the_context_gets_a_400_with_both_numbers(sim_cluster, path):
    context = get(sim_cluster, "/v1/models/smol").json()["max_model_len"]
    body = body_for(path, "word " * context, stream=True)
    length = whole(sim_cluster, "/tokenize", body)["count"]
    message = refusal(post(sim_cluster, path, body))["message"]
    for words in ("prompt is too long", "maximum context length", str(context), str(length)):
        assert words in message


def test_bad_requests_do_not_disturb_good_ones_beside_them(sim_cluster):
    def bad_then_good(case):
        path, fields, _ = case
        refusal(post(sim_cluster, path, body_for(path, "hi", **fields)))
        return whole(sim_cluster, COMPLETIONS, scripted(COMPLETIONS, "fine " * 50))["choices"][0]["text"]

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(bad_then_good, BAD_FIELDS)) == {"fine " * 50}
    assert "Traceback" not in sim_cluster.frontend.log


@pytest.mark.parametrize("path", [COMPLETIONS, "/tokenize"])
def test_megabytes_of_prompt_that_cannot_fit_are_refused_without_being_counted(sim_cluster, path):
    body = {"model": "smol", "prompt": "word " * 4_000_000}
    response = httpx.post(sim_cluster.url + path, json=body, timeout=60)
    assert response.status_code == 400
    assert response.json()["error"]["message"].startswith("prompt is too long: at least ")
