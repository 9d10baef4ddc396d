import json
from types import SimpleNamespace

import pytest

from tests.support.openai_replies import CHAT, COMPLETIONS, body_for, chunks_of, fold
from tokenbus_frontend.dialects.openai import parse_chat, parse_completion
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.request.errors import unavailable
from tokenbus_frontend.request.events import Alternative, Finish, Text, TokenLogprob, Usage

USAGE = Usage(prompt_tokens=2, completion_tokens=3)
EVENTS = [Text(0, "a", [5, 6], None), Finish(0, "", [0], None, "stop")]
on_both_routes = pytest.mark.parametrize("path", [CHAT, COMPLETIONS])


def encoder_for(path, **fields):
    call = (parse_chat if path == CHAT else parse_completion)(body_for(path, "hi", stream=True) | fields)
    progress = SimpleNamespace(request=call.request, prompt_token_ids=lambda _: [1, 2], usage=lambda: USAGE)
    return call.encoder(progress)


def chunks(path, events, **fields):
    encoder = encoder_for(path, **fields)
    return chunks_of(encoder.begin() + b"".join(map(encoder.event, events)) + encoder.end(USAGE))


@on_both_routes
def test_awkward_text_and_model_names_stay_valid_json(path):
    awkward = '"\\\n\n\x00%b%d🦩}'
    stream = chunks(path, [Text(0, awkward, [5], None), EVENTS[1]], model=awkward)
    assert fold(stream).choices[0].text == stream[0]["model"] == awkward


@on_both_routes
def test_usage_and_token_ids_are_absent_unless_asked_for(path):
    text = json.dumps(chunks(path, EVENTS))
    assert "usage" not in text
    assert "token_ids" not in text


@on_both_routes
def test_include_usage_adds_one_last_chunk(path):
    *deltas, last = chunks(path, EVENTS, stream_options={"include_usage": True})
    assert not any("usage" in chunk for chunk in deltas)
    assert (last["choices"], last["usage"]["total_tokens"]) == ([], 5)


@on_both_routes
def test_continuous_usage_counts_the_tokens_sent_so_far(path):
    stream = chunks(path, EVENTS, stream_options={"include_usage": True, "continuous_usage_stats": True})
    assert [chunk["usage"]["completion_tokens"] for chunk in stream][-3:] == [2, 3, 3]


@on_both_routes
def test_an_error_ends_a_stream_without_done(path):
    frame = encoder_for(path).error(unavailable("gone", "no_worker"))
    error = {"message": "gone", "type": "server_error", "param": None, "code": "no_worker"}
    assert json.loads(frame.removeprefix(b"data: ")) == {"error": error}


def test_alternatives_with_the_same_text_or_partial_characters_stay_apart():
    top = [Alternative(token, raw, -token) for token, raw in enumerate([b"A", b"A", b"\xe9", b"\xb1"])]
    events = [Finish(0, "", [0], [TokenLogprob(0, b"A", 0.0, top, 0)], "length")]
    (scores,) = fold(chunks(COMPLETIONS, events, logprobs=4)).choices[0].logprobs["top_logprobs"]
    assert scores == {"A": 0, "token_id:1": -1, "bytes:\\xe9": -2, "bytes:\\xb1": -3}


def test_tokens_can_be_named_by_id():
    events = [Finish(0, "", [7], [TokenLogprob(7, b"A", -1.0, [], 0)], "length")]
    reply = fold(chunks(CHAT, events, logprobs=True, return_tokens_as_token_ids=True))
    assert reply.choices[0].logprobs["content"] == [
        {"token": "token_id:7", "logprob": -1.0, "bytes": [65], "top_logprobs": []}
    ]


def test_a_completion_lists_a_sampled_token_that_is_not_among_the_likeliest():
    events = [Finish(0, "", [7], [TokenLogprob(7, b"A", -3.0, [Alternative(8, b"B", -1.0)], 0)], "length")]
    (scores,) = fold(chunks(COMPLETIONS, events, logprobs=1)).choices[0].logprobs["top_logprobs"]
    assert list(scores.items()) == [("B", -1), ("A", -3)]


def test_best_of_keeps_each_prompts_samples_with_the_best_logprob_per_token():
    samples = {"a": [-2], "b": [-1, -1, -1], "": [], "c": [-9], "d": [-1], "e": [-3]}
    answer = Answer(len(samples))
    for choice, (text, logprobs) in enumerate(samples.items()):
        answer.add(Text(choice, text, [0], [TokenLogprob(0, b"", each, [], 0)]) for each in logprobs)
        answer.add([Finish(choice, "", [], [], "stop")])
    reply = encoder_for(COMPLETIONS, prompt=["x", "y"], n=2, best_of=3, stream=False).whole(answer, Usage())
    assert [(each["index"], each["text"]) for each in reply["choices"]] == list(
        enumerate(["bbb", "a", "d", "e"])
    )
