"""The fields that vLLM adds to chat and completions, on the simulator."""

from importlib.metadata import version

import pytest

from tests.support.openai_replies import (
    CHAT,
    COMPLETIONS,
    body_for,
    both_ways,
    get,
    post,
    refusal,
    scripted,
    whole,
)

on_both_routes = pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
THINKS = "<think>Hm, well.</think>Yes."


def prompt_ids(cluster, path, text, **fields):
    body = body_for(path, text, return_token_ids=True, **{"max_tokens": 1, **fields})
    reply = both_ways(cluster, path, body)
    assert reply.usage["prompt_tokens"] == len(reply.choices[0].prompt_token_ids)
    return reply.choices[0].prompt_token_ids


@on_both_routes
def test_truncation_keeps_the_end_or_the_start_of_a_prompt(sim_cluster, path):
    text = "one two three four five six"
    ids = prompt_ids(sim_cluster, path, text)
    assert prompt_ids(sim_cluster, path, text, truncate_prompt_tokens=4) == ids[-4:]
    assert prompt_ids(sim_cluster, path, text, truncate_prompt_tokens=4, truncation_side="right") == ids[:4]
    assert prompt_ids(sim_cluster, path, text, truncate_prompt_tokens=-1) == ids


def test_truncation_to_minus_one_leaves_room_for_the_whole_answer(sim_cluster):
    context = get(sim_cluster, "/v1/models/smol").json()["max_model_len"]
    body = body_for(CHAT, " word" * context, truncate_prompt_tokens=-1, max_tokens=7)
    usage = whole(sim_cluster, CHAT, body)["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (context - 7, 7)


def test_an_echo_repeats_only_what_truncation_kept(sim_cluster):
    body = body_for(COMPLETIONS, "one two three", truncate_prompt_tokens=2, echo=True, max_tokens=0)
    assert whole(sim_cluster, COMPLETIONS, body)["choices"][0]["text"] == " two three"


@on_both_routes
def test_prompt_logprobs_score_each_token_and_leave_the_answer_alone(sim_cluster, path):
    body = scripted(path, "Yes.", return_token_ids=True, logprobs=True if path == CHAT else 0)
    plain, reply = (whole(sim_cluster, path, body | more) for more in ({}, {"prompt_logprobs": 2}))
    holder = reply if path == CHAT else reply["choices"][0]
    first, *positions = holder.pop("prompt_logprobs")
    assert first is None
    assert [int(next(iter(position))) for position in positions] == holder["prompt_token_ids"][1:]
    assert all([each["rank"] for each in position.values()] == [1, 2] for position in positions)
    assert reply["choices"] == plain["choices"]


@pytest.mark.parametrize(("echoed", "listed"), [(1, 3), (3, 1)])
def test_an_echo_and_prompt_logprobs_each_have_their_own_depth(sim_cluster, echoed, listed):
    body = body_for(COMPLETIONS, "Snow is cold", echo=True, logprobs=echoed, prompt_logprobs=listed)
    [choice] = whole(sim_cluster, COMPLETIONS, body)["choices"]
    assert {len(top) for top in choice["logprobs"]["top_logprobs"][1:]} == {echoed}
    assert {len(position) for position in choice["prompt_logprobs"][1:]} == {listed}


@on_both_routes
def test_only_allowed_tokens_are_generated(sim_cluster, path):
    body = scripted(path, "Yes.", allowed_token_ids=[300, 301], return_token_ids=True, max_tokens=9)
    [choice] = both_ways(sim_cluster, path, body).choices
    assert (set(choice.token_ids), len(choice.token_ids)) == ({300, 301}, 9)


@on_both_routes
def test_a_bad_word_is_never_completed_with_or_without_a_space(sim_cluster, path):
    body = scripted(path, "cat and cat and red fox and old fox", bad_words=["cat", "red fox"])
    text = both_ways(sim_cluster, path, body).choices[0].text
    assert "cat" not in text and "red fox" not in text
    assert " and red" in text and text.endswith(" and old fox")


def test_listed_tokens_take_the_place_of_the_likeliest(sim_cluster):
    fields = {"logprobs": True, "top_logprobs": 1, "return_tokens_as_token_ids": True}
    body = scripted(CHAT, "Yes.", logprob_token_ids=[900, 800, 900], **fields)
    first, second = both_ways(sim_cluster, CHAT, body).choices[0].logprobs["content"]
    for entry in (first, second):
        names = [each["token"] for each in entry["top_logprobs"]]
        assert names == [entry["token"], "token_id:900", "token_id:800"]


def test_reasoning_that_is_left_out_still_counts(agent_cluster):
    body = scripted(CHAT, THINKS, model="agent", return_token_ids=True)
    shown, hidden = (both_ways(agent_cluster, CHAT, body | {"include_reasoning": on}) for on in (True, False))
    assert (shown.choices[0].reasoning, hidden.choices[0].reasoning) == ("Hm, well.", "")
    assert (hidden.choices[0].text, hidden.choices[0].token_ids) == ("Yes.", shown.choices[0].token_ids)
    assert hidden.usage == shown.usage


@pytest.mark.parametrize(("included", "kinds"), [(True, ["reasoning", "message"]), (False, ["message"])])
def test_a_response_can_leave_out_its_reasoning(agent_cluster, included, kinds):
    body = {"model": "agent", "input": f"[[[{THINKS}]]]", "include_reasoning": included}
    assert [item["type"] for item in whole(agent_cluster, "/v1/responses", body)["output"]] == kinds


def test_chat_echoes_the_last_message_only_if_the_answer_is_in_its_role(sim_cluster):
    body = scripted(CHAT, " blue.", echo=True, n=2)
    assert [choice.text for choice in both_ways(sim_cluster, CHAT, body).choices] == [" blue."] * 2
    body["messages"].append({"role": "assistant", "content": "It is"})
    continued = both_ways(sim_cluster, CHAT, body | {"continue_final_message": True})
    assert [choice.text for choice in continued.choices] == ["It is blue."] * 2


@pytest.mark.parametrize(
    ("fields", "field", "reason"),
    [
        ({"truncate_prompt_tokens": 0}, "truncate_prompt_tokens", "at least 1"),
        ({"truncate_prompt_tokens": -1, "max_tokens": 10**6}, "truncate_prompt_tokens", "no room"),
        ({"prompt_logprobs": 1, "stream": True}, "prompt_logprobs", "streamed"),
        ({"prompt_logprobs": -1}, "prompt_logprobs", "from 0 to 20"),
        ({"logprob_token_ids": [1]}, "logprob_token_ids", "needs `logprobs`"),
        ({"logprob_token_ids": [10**6], "logprobs": True}, "logprob_token_ids", "vocabulary"),
        ({"allowed_token_ids": [10**6]}, "allowed_token_ids", "vocabulary"),
        ({"allowed_token_ids": [2], "min_tokens": 1}, "allowed_token_ids", "bar all"),
        ({"allowed_token_ids": [9], "structured_outputs": {"regex": "a"}}, "allowed_token_ids", "structured"),
        ({"bad_words": [" "]}, "bad_words", "empty"),
    ],
)
def test_a_bad_extra_is_refused_by_name_with_the_reason(sim_cluster, fields, field, reason):
    error = refusal(post(sim_cluster, CHAT, body_for(CHAT, "Hi", **fields)))
    assert error["param"] == field and reason in error["message"]


def test_responses_name_the_routes_that_take_a_chat_extra(sim_cluster):
    body = {"model": "smol", "input": "Hi", "prompt_logprobs": 1}
    error = refusal(post(sim_cluster, "/v1/responses", body))
    assert error["param"] == "prompt_logprobs" and CHAT in error["message"]


def test_the_version_is_the_installed_one(sim_cluster):
    assert get(sim_cluster, "/version").json() == {"version": version("tokenbus")}
