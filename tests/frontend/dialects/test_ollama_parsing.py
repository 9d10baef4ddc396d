import pytest

from tests.support.ollama_replies import CHAT, GENERATE, body_for
from tests.support.tokenizers import small_card
from tokenbus_frontend.dialects.ollama import parse_chat, parse_generate
from tokenbus_frontend.model import Model
from tokenbus_frontend.request import Message, Sampling
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.template import RequestTemplate
from tokenbus_frontend.request.validation import validate
from tokenbus_frontend.tasks.jobs import make_jobs
from tokenbus_protocol.job import Grammar

USER = {"role": "user", "content": "hi"}


def parse(path=CHAT, **fields):
    request = (parse_chat if path == CHAT else parse_generate)(body_for(path, "hi", **fields)).request
    validate(request)
    return request


def test_sampling_options_are_mapped_and_runtime_options_pass():
    same = {"temperature": 0, "top_p": 0.5, "min_p": 0.1, "seed": 0, "stop": ["x"]}
    same |= {"presence_penalty": 1, "frequency_penalty": 0.5}
    renamed = {"num_predict": 7.0, "top_k": 40.0, "repeat_penalty": 1.1}
    idle = {
        "num_ctx": 8192,
        "num_gpu": 1,
        "mirostat": 0,
        "mirostat_tau": 3,
        "tfs_z": 1.0,
        "repeat_last_n": 64,
    }
    sampling = parse(options=same | renamed | idle).sampling
    assert sampling == Sampling(**same, max_tokens=7, top_k=40, repetition_penalty=1.1)


def test_a_penalty_window_of_zero_turns_penalties_off_and_any_window_passes_without_one():
    assert parse(options={"repeat_last_n": 0, "repeat_penalty": 1.3}).sampling.repetition_penalty == 1
    assert parse(options={"repeat_last_n": 256, "penalize_newline": False}).sampling == Sampling()


@pytest.mark.parametrize("limit", [0, -1, -2])
def test_no_limit_holds_against_a_request_template(limit):
    request = parse(options={"num_predict": limit})
    RequestTemplate(sampling=Sampling(max_tokens=3)).apply(request)
    assert request.sampling.max_tokens > 2**32


def test_ollamas_defaults_fill_only_what_request_and_model_leave_out():
    model = Model(small_card(generation_defaults={"top_k": 20, "temperature": 0.5}))
    request = parse(GENERATE, raw=True, options={"temperature": 0})
    [job] = make_jobs(request, model.prepare(request), model.card, model.outputs.format)
    assert (job.temperature, job.top_k, job.top_p) == (0, 20, 0.9)


@pytest.mark.parametrize(
    ("value", "grammar"),
    [
        ("", None),
        ("json", Grammar("json_object")),
        ({"b": 1, "a": 2}, Grammar("json_schema", '{"b":1,"a":2}')),
    ],
)
def test_format_becomes_a_grammar(value, grammar):
    assert parse(format=value).grammar == grammar


@pytest.mark.parametrize(
    ("think", "expected"),
    [(None, (None, None)), (True, (True, None)), (False, (False, None)), ("high", (True, "high"))],
)
def test_think_is_a_switch_or_a_level(think, expected):
    [conversation] = parse(think=think).prompts
    assert (conversation.thinking, conversation.reasoning_effort) == expected


def test_generate_is_templated_unless_raw():
    assert parse(GENERATE, system="s").prompts[0].messages == [
        Message("system", ["s"]),
        Message("user", ["hi"]),
    ]
    assert parse(GENERATE, raw=True, suffix="", template="", context=[], images=None).prompts == ["hi"]


@pytest.mark.parametrize(
    ("last", "kept", "continues"),
    [
        ({"content": "Once"}, 2, True),
        ({}, 1, False),
        ({"tool_calls": [{"function": {"name": "f"}}]}, 2, False),
    ],
)
def test_a_final_assistant_message_is_continued_if_it_has_text(last, kept, continues):
    [conversation] = parse(messages=[USER, {"role": "Assistant", **last}]).prompts
    assert len(conversation.messages) == kept
    assert (conversation.continue_final_message, conversation.add_generation_prompt) == (
        continues,
        not continues,
    )


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        (GENERATE, {"suffix": "x", "system": "s"}, "system"),
        *[(GENERATE, {"context": [2**25, number]}, "context") for number in (1, -1, 2**40)],
        (GENERATE, {"context": [2**25], "raw": True}, "context"),
        (GENERATE, {"template": "{{ .Prompt }}"}, "template"),
        (GENERATE, {"images": ["AA=="], "raw": True}, "images"),
        (GENERATE, {"raw": True, "system": "s"}, "system"),
        (CHAT, {"messages": [{"role": "narrator"}]}, "messages[0].role"),
        (CHAT, {"tools": [{"function": {}}]}, "tools[0].function.name"),
        (CHAT, {"format": "yaml"}, "format"),
        (CHAT, {"think": 1}, "think"),
        (CHAT, {"logprobs": 21}, "logprobs"),
        (CHAT, {"logprobs": -1}, "logprobs"),
        (CHAT, {"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"options": {"mirostat": 2}}, "options.mirostat"),
        (CHAT, {"options": {"typical_p": 0.5}}, "options.typical_p"),
        (CHAT, {"options": {"repeat_last_n": 8, "repeat_penalty": 1.2}}, "options.repeat_last_n"),
        (CHAT, {"options": {"repeat_penalty": -1}}, "options.repeat_penalty"),
        (CHAT, {"options": {"temperature": "hot"}}, "options.temperature"),
        (CHAT, {"options": {"temperature": 1e300}}, "options.temperature"),
        (CHAT, {"options": {"num_predict": 1.5}}, "options.num_predict"),
    ],
)
def test_a_refusal_names_the_field_as_ollama_spells_it(path, fields, named):
    with pytest.raises(ApiError) as refusal:
        parse(path, **fields)
    assert refusal.value.status == 400
    assert f"`{named}`" in refusal.value.message
