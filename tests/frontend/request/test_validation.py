import math

import pytest

from tokenbus_frontend.request import Conversation, GenerationRequest, Message, Sampling
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.validation import validate
from tokenbus_protocol.job import Grammar

HELLO = [Message("user", ["hi"])]


def request_with(**fields):
    sampling = {name: fields.pop(name) for name in Sampling.__struct_fields__ if name in fields}
    defaults = {"id": "r", "model": "m", "prompts": ["hi"], "sampling": Sampling(**sampling)}
    return GenerationRequest(**defaults | fields)


def refused_field(**fields):
    with pytest.raises(ApiError) as caught:
        validate(request_with(**fields))
    assert caught.value.status == 400
    assert f"`{caught.value.field}`" in caught.value.message
    return caught.value.field


LIMITS = {
    "model": (["m"], [None, " "]),
    "n": ([1, 128], [0, 129]),
    "max_tokens": ([0, 2**63 - 1], [-1, 2**63]),
    "min_tokens": ([0], [-1, 2**31]),
    "temperature": ([0, 2], [-0.1, 2.1, math.nan, math.inf]),
    "top_p": ([0, 1], [-0.1, 1.1, math.nan]),
    "top_k": ([-1, 0, 2**31 - 1], [-2, 2**31]),
    "min_p": ([0, 1], [-0.1, 1.1]),
    "presence_penalty": ([-2, 2], [-2.1, 2.1]),
    "frequency_penalty": ([-2, 2], [-2.1, 2.1]),
    "repetition_penalty": ([0.01, 100], [0, 1e-300, 1e300]),
    "seed": ([-(2**63), 2**63 - 1], [-(2**63) - 1, 2**63]),
    "logprobs": ([0, 20], [-1, 21]),
    "stop": ([[], ["x" * 1024] * 256], [[""], ["x" * 1025], ["x"] * 257]),
    "stop_token_ids": ([[], [0] * 1024], [[-1], [2**31], [0] * 1025]),
    "logit_bias": (
        [{0: -100}, dict.fromkeys(range(1024), 100)],
        [{-1: 0}, {1: 101}, {1: math.nan}, dict.fromkeys(range(1025), 0)],
    ),
    "cache_salt": (["s" * 1024], ["", "s" * 1025]),
    "grammar": ([Grammar("json_object")], [Grammar("regex", ""), Grammar("regex", "a" * (2**20 + 1))]),
}


@pytest.mark.parametrize("field", LIMITS)
def test_values_pass_up_to_the_limit_and_are_refused_past_it(field):
    good, bad = LIMITS[field]
    for value in good:
        validate(request_with(**{field: value}))
    for value in bad:
        assert refused_field(**{field: value}) == field


def test_prompts_and_choices_are_limited():
    validate(request_with(prompts=["a"] * 2048, n=2))
    assert refused_field(prompts=["a"] * 2048, n=3) == "n"
    for prompts in ([], [[]], ["a"] * 2049):
        assert refused_field(prompts=prompts) == "prompt"


def test_a_conversation_needs_messages_and_one_way_to_end():
    assert refused_field(prompts=[Conversation([])]) == "messages"
    assert refused_field(prompts=[Conversation(HELLO, True, True)]) == "continue_final_message"


def test_errors_use_the_spelling_of_the_dialect():
    assert refused_field(max_tokens=-5, spelling={"max_tokens": "num_predict"}) == "num_predict"
