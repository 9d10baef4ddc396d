"""The generating routes that vLLM's server adds, against vLLM's own reply types."""

import json

import pytest

from tests.support.openai_replies import (
    CHAT,
    COMPLETIONS,
    both_ways,
    fold,
    post,
    refusal,
    scripted,
    streamed,
    whole,
)
from tests.support.tool_model import script

GENERATE = "/inference/v1/generate"
BATCH = "/v1/chat/completions/batch"
ANSWER = "Hi 鱻 there"
EOS = 2


@pytest.fixture(scope="module")
def prompt(sim_cluster):
    return whole(sim_cluster, "/tokenize", {"prompt": script(ANSWER)})["tokens"]


def conversations(*answers):
    return [[{"role": "user", "content": script(answer)}] for answer in answers]


def scores(chunks, index):
    pieces = [piece for chunk in chunks for piece in chunk["choices"] if piece["index"] == index]
    return [entry for piece in pieces for entry in piece["logprobs"]["content"]]


def test_generate_needs_no_model_name_and_scores_every_token_as_completions_do(sim_cluster, prompt):
    reply = whole(sim_cluster, GENERATE, {"token_ids": prompt, "sampling_params": {"logprobs": 2}})
    body = scripted(COMPLETIONS, ANSWER, logprobs=2, return_token_ids=True)
    [expected] = whole(sim_cluster, COMPLETIONS, body)["choices"]
    [choice] = reply["choices"]
    assert (reply["model"], choice["finish_reason"], "text" in choice) == ("smol", "stop", False)
    assert choice["token_ids"] == expected["token_ids"]
    assert choice["token_ids"][-1] == EOS
    entries = choice["logprobs"]["content"]
    assert [entry["token_id"] for entry in entries] == choice["token_ids"]
    assert [entry["logprob"] for entry in entries] == expected["logprobs"]["token_logprobs"]
    assert all([other["rank"] for other in entry["top_logprobs"]] == [1, 2] for entry in entries)


@pytest.mark.parametrize(("mode", "text"), [("tokens", ""), ("text", "Hi 鱻 ")])
def test_generate_streams_what_it_says_unstreamed(sim_cluster, prompt, mode, text):
    params = {"n": 2, "logprobs": 1, "stop": "there"}
    body = {"token_ids": prompt, "sampling_params": params, "output_mode": mode, "request_id": "mine"}
    [choice, _] = both_ways(sim_cluster, GENERATE, body).choices
    assert (choice.text, choice.finish) == (text, ("stop", "there"))
    options = {"return_token_ids": True, "stream_options": {"continuous_usage_stats": True}}
    chunks = streamed(sim_cluster, GENERATE, body | options)
    assert {chunk["request_id"] for chunk in chunks} == {"generate-tokens-mine"}
    assert [chunk["prompt_token_ids"] for chunk in chunks if "prompt_token_ids" in chunk] == [prompt]
    assert chunks[-1]["usage"]["completion_tokens"] == 2 * len(scores(chunks, 1)) == 2 * len(choice.token_ids)


def test_generate_scores_the_prompt_and_the_output_each_to_its_own_depth(sim_cluster, prompt):
    params = {"prompt_logprobs": 3, "logprobs": 1, "max_tokens": 1}
    reply = whole(sim_cluster, GENERATE, {"token_ids": prompt, "sampling_params": params})
    first, *positions = reply["prompt_logprobs"]
    assert first is None
    assert [int(next(iter(position))) for position in positions] == prompt[1:]
    assert all({1, 2, 3} <= {each["rank"] for each in position.values()} for position in positions)
    assert [len(entry["top_logprobs"]) for entry in scores([reply], 0)] == [1]


@pytest.mark.parametrize(
    ("fields", "params", "field"),
    [
        ({"token_ids": []}, {}, "token_ids"),
        ({"token_ids": [10**9]}, {}, "token_ids"),
        ({"token_ids": [1] * 9000}, {}, "token_ids"),
        ({"features": {"mm_hashes": {}}}, {}, "features"),
        ({"reasoning_ended": False}, {"structured_outputs": {"regex": "a"}}, "reasoning_ended"),
        ({"stream": True}, {"prompt_logprobs": 0}, "sampling_params.prompt_logprobs"),
        ({}, {"temperature": 3}, "sampling_params.temperature"),
        ({}, {"n": 0}, "sampling_params.n"),
        ({}, {"logprobs": -1}, "sampling_params.logprobs"),
        ({}, {"bad_words": [""]}, "sampling_params.bad_words"),
        ({}, {"logprob_token_ids": [1]}, "sampling_params.logprob_token_ids"),
        ({}, {"structured_outputs": {"json": "{"}}, "sampling_params.structured_outputs.json"),
    ],
)
def test_generate_names_a_bad_field_by_its_path(sim_cluster, fields, params, field):
    error = refusal(post(sim_cluster, GENERATE, {"token_ids": [1], "sampling_params": params, **fields}))
    assert error["param"] == field
    assert f"`{field}`" in error["message"]


def test_a_batch_answers_each_conversation_as_chat_does(sim_cluster):
    answers, options = ["One.", "Two, 鱻."], {"model": "smol", "logprobs": True, "return_token_ids": True}
    batch = both_ways(sim_cluster, BATCH, {"messages": conversations(*answers), **options})
    singles = [fold([whole(sim_cluster, CHAT, scripted(CHAT, answer, **options))]) for answer in answers]
    assert batch.choices == [single.choices[0] for single in singles]
    assert batch.usage["total_tokens"] == sum(single.usage["total_tokens"] for single in singles)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"messages": []}, "messages"),
        ({"messages": conversations("a")[0]}, "messages[0]"),
        ({"messages": [*conversations("a"), []]}, "messages[1]"),
        ({"messages": [*conversations("a"), [{"role": "user"}]]}, "messages[1][0].content"),
        (
            {"messages": conversations("a") * 400, "chat_template_kwargs": {"a": "a" * 10**5}},
            "chat_template_kwargs",
        ),
    ],
)
def test_a_batch_names_a_bad_field_by_its_path(sim_cluster, fields, field):
    assert refusal(post(sim_cluster, BATCH, {"model": "smol", **fields}))["param"] == field


@pytest.mark.vllm
def test_vllms_own_types_make_our_requests_and_accept_our_raw_replies(sim_cluster, prompt):
    from pydantic import TypeAdapter
    from vllm import SamplingParams
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionResponse
    from vllm.entrypoints.scale_out.token_in_token_out import protocol

    def accept(shape, reply):
        return TypeAdapter(shape).validate_json(json.dumps(reply), strict=True)

    for mode in ("tokens", "text"):
        params = SamplingParams(n=2, logprobs=2, max_tokens=50)
        request = protocol.GenerateRequest(token_ids=prompt, sampling_params=params, output_mode=mode)
        body = request.model_dump(mode="json") | {"stream_options": {"include_usage": True}}
        for chunk in streamed(sim_cluster, GENERATE, body):
            assert accept(protocol.GenerateStreamResponse, chunk).output_mode == mode
        body["sampling_params"]["prompt_logprobs"] = 1
        reply = accept(protocol.GenerateResponse, whole(sim_cluster, GENERATE, body))
        assert prompt[1] in reply.prompt_logprobs[1]
        assert len(reply.choices[1].logprobs.content) == len(reply.choices[1].token_ids)
    body = {"model": "smol", "messages": conversations("One.", "Two."), "logprobs": True, "top_logprobs": 1}
    batch = accept(ChatCompletionResponse, whole(sim_cluster, BATCH, body))
    assert [choice.message.content for choice in batch.choices] == ["One.", "Two."]
