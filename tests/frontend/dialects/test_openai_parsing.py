import contextlib
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenbus_frontend.dialects.common.openai_messages import ConversationFields
from tokenbus_frontend.dialects.openai.chat import ChatFields, parse_chat
from tokenbus_frontend.dialects.openai.completions import CompletionFields, parse_completion
from tokenbus_frontend.request import Message, Sampling, ToolCall
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.validation import validate
from tokenbus_protocol.job import Grammar

HELLO = [{"role": "user", "content": "hi"}]


def chat(**fields):
    return parse_chat({"messages": HELLO, **fields}).request


def completion(**fields):
    return parse_completion({"prompt": "hi", **fields}).request


def refused(parse, **fields):
    with pytest.raises(ApiError) as caught:
        parse(**fields)
    error = caught.value
    assert error.status == 400
    assert error.message.startswith(f"Invalid request format: `{error.field}` ")
    return error


on_both_routes = pytest.mark.parametrize("parse", [chat, completion])


@on_both_routes
def test_every_sampling_field_reaches_the_request(parse):
    values = {
        **{"max_tokens": 9, "min_tokens": 2, "temperature": 0, "top_p": 0.5, "top_k": 3, "min_p": 0.1},
        **{"presence_penalty": 0.2, "frequency_penalty": 0.3, "repetition_penalty": 1.1, "seed": 0},
        **{"logit_bias": {"7": -100}, "stop": "x", "stop_token_ids": [4], "ignore_eos": True},
        **{"include_stop_str_in_output": True, "skip_special_tokens": False},
        **{"allowed_token_ids": [5], "bad_words": ["no"]},
    }
    expected = {**values, "logit_bias": {7: -100}, "stop": ["x"]}
    assert msgspec.structs.asdict(parse(**values).sampling) == expected


@on_both_routes
def test_nulls_empty_lists_and_unknown_fields_pass(parse):
    names = {*ChatFields.__struct_fields__, *ConversationFields.__struct_fields__, "echo", "tools", "novel"}
    request = parse(
        **dict.fromkeys(names - {"messages"}) | {"logit_bias": [], "logits_processors": [], "extra": 1}
    )
    assert (request.model, request.sampling, request.n, request.stream) == (None, Sampling(), 1, False)


def test_max_completion_tokens_wins_and_is_the_name_in_errors():
    request = chat(max_tokens=1, max_completion_tokens=2)
    assert (request.sampling.max_tokens, request.spell("max_tokens")) == (2, "max_completion_tokens")


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"temperature": "hot"}, "temperature"),
        ({"n": True}, "n"),
        ({"max_tokens": 1.5}, "max_tokens"),
        ({"stop": ["a", 1]}, "stop[1]"),
        ({"logit_bias": {"word": 1}}, "logit_bias"),
        ({"logit_bias": {"1": "up"}}, "logit_bias"),
        ({"stream_options": {"include_usage": 3}}, "stream_options.include_usage"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"messages": None}, "messages"),
        ({"messages": [{"content": "hi"}]}, "messages[0].role"),
        ({"messages": [*HELLO, {"role": "x - at `$.y`" * 999}]}, "messages[1].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "messages[0].content[0].text"),
        ({"response_format": {"type": "yaml"}}, "response_format.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
        ({"structured_outputs": {"json": "{"}}, "structured_outputs.json"),
        ({"structured_outputs": {"choice": []}}, "structured_outputs"),
        ({"structured_outputs": {"regex": "a", "choice": ["a"]}}, "structured_outputs"),
        (
            {"structured_outputs": {"regex": "a"}, "response_format": {"type": "json_object"}},
            "structured_outputs",
        ),
    ],
)
def test_a_malformed_field_is_named_by_its_path_in_a_short_message(fields, path):
    error = refused(chat, **fields)
    assert error.field == path
    assert len(error.message) < 300


@pytest.mark.parametrize(
    ("parse", "field", "harmless", "meaningful"),
    [
        (chat, "modalities", ["text"], ["text", "audio"]),
        (chat, "web_search_options", None, {}),
        (chat, "chat_template", None, "{{ messages }}"),
        (chat, "guided_json", None, {"type": "object"}),
        (chat, "length_penalty", 1, 2),
        (chat, "best_of", 1, 2),
        (completion, "prompt_embeds", None, "AA=="),
    ],
)
def test_an_unimplemented_field_is_refused_unless_it_changes_nothing(parse, field, harmless, meaningful):
    parse(**{field: harmless})
    error = refused(parse, **{field: meaningful})
    assert (error.field, error.code) == (field, "unsupported_parameter")


@on_both_routes
@pytest.mark.parametrize(
    ("fields", "grammar"),
    [
        ({"response_format": {"type": "text"}}, None),
        ({"response_format": {"type": "json_object"}}, Grammar("json_object")),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"z": 1, "a": 2}}}},
            Grammar("json_schema", '{"z":1,"a":2}'),
        ),
        (
            {"response_format": {"type": "structural_tag", "format": {}}},
            Grammar("structural_tag", '{"type":"structural_tag","format":{}}'),
        ),
        ({"structured_outputs": {"json": "{}"}}, Grammar("json_schema", "{}")),
        ({"structured_outputs": {"regex": "a+"}}, Grammar("regex", "a+")),
        ({"structured_outputs": {"choice": ["a", "b"]}}, Grammar("choice", '["a","b"]')),
        ({"structured_outputs": {"grammar": 'root ::= "a"'}}, Grammar("ebnf", 'root ::= "a"')),
        (
            {"response_format": {"type": "json_object"}, "structured_outputs": {"whitespace_pattern": " ?"}},
            Grammar("json_object", whitespace_pattern=" ?"),
        ),
    ],
)
def test_each_spelling_of_structured_output_gives_its_grammar(parse, fields, grammar):
    assert parse(**fields).grammar == grammar


def test_replayed_reasoning_tool_calls_and_results_are_kept():
    call = {"id": "1", "type": "function", "index": 0, "function": {"name": "f", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
        {"role": "assistant", "content": None, "reasoning": "hm", "tool_calls": [call], "audio": None},
        {"role": "tool", "tool_call_id": "1", "content": "x"},
        {"role": "assistant", "content": "y", "reasoning_content": "so"},
    ]
    assert chat(messages=messages).prompts[0].messages == [
        Message("user", ["a", "b"]),
        Message("assistant", [], "hm", [ToolCall("1", "f", "{}")]),
        Message("tool", ["x"], tool_call_id="1"),
        Message("assistant", ["y"], "so"),
    ]


def test_reasoning_effort_and_template_variables_are_kept_apart():
    request = chat(reasoning_effort="low", chat_template_kwargs={"enable_thinking": False})
    [conversation] = request.prompts
    assert (conversation.reasoning_effort, conversation.template_kwargs) == (
        "low",
        {"enable_thinking": False},
    )


@pytest.mark.parametrize(
    ("prompt", "prompts"),
    [("a", ["a"]), (["a", "b"], ["a", "b"]), ([1, 2], [[1, 2]]), ([[1], [2, 3]], [[1], [2, 3]])],
)
def test_every_form_of_prompt_is_read(prompt, prompts):
    assert completion(prompt=prompt).prompts == prompts


def test_token_ids_mixed_with_prompts_are_refused():
    assert refused(completion, prompt=[1, "a"]).field == "prompt"


KEYS = st.sampled_from(["type", "role", "content", "json", "choice", "json_schema", "schema", "5"])
JSON = st.recursive(
    st.sampled_from([None, True, -1, 0, 2, 2**64 - 1, 0.5, 1e300, "", "user", "json_schema"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@on_both_routes
@given(value=JSON)
def test_any_value_in_any_field_is_refused_or_fit_for_the_bus(parse, value):
    for shape in (ChatFields, ConversationFields, CompletionFields):
        for field in shape.__struct_fields__:
            with contextlib.suppress(ApiError):
                request = parse(**{"model": "m", field: value})
                validate(request)
                json.dumps(msgspec.to_builtins(request.sampling), allow_nan=False)
                msgspec.msgpack.encode((request.sampling, request.grammar))
