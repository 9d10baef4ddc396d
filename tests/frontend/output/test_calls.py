import json

import pytest

from tests.frontend.output.call_formats import script_of, written
from tests.frontend.output.harness import Script
from tests.support.tokenizers import EOS, small_card
from tests.support.tool_model import TEMPLATE, call
from tokenbus_frontend.grammar.turn import turn_grammar
from tokenbus_frontend.request import Conversation, Tool, Toolset
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import CallArguments, CallBroken, CallEnd, CallStart

TOOLS = Toolset([Tool("weather")])
OPEN = '<tool_call>{"name": "weather", "arguments": '


def say(*pieces, form="hermes", toolset=TOOLS, **options):
    return script_of(form).say(*pieces, toolset=toolset, **options)[0]


def calls_of(answer):
    return [(block.first.name, json.loads(block.text)) for block in answer.blocks if block.is_whole_call]


def of_kind(answer, kind):
    return [event for event in answer.events if type(event) is kind]


def test_arguments_stream_as_they_come():
    answer = say(OPEN, '{"a": "', "hello", " world", '"}}</tool_call>', EOS)
    pieces = [event.text for event in of_kind(answer, CallArguments)]
    assert pieces == ['{"a":', " ", '"', "hello", " world", '"', "}"]


@pytest.mark.parametrize(
    ("form", "text", "arguments"),
    [
        ("hermes", '<tool_call>{"arguments": {"a": 1}, "name": "weather"}</tool_call>', {"a": 1}),
        ("hermes", '<tool_call>{"name": "weather"}</tool_call>', {}),
        ("hermes", OPEN + "null}</tool_call>", {}),
        ("hermes", OPEN + r'"{\"a\": 1}"}</tool_call>', {"a": 1}),
        ("hermes", OPEN + r'{"a": "</tool_call>\ud83e\udda9"}}', {"a": "</tool_call>🦩"}),
        ("mistral", '[TOOL_CALLS]weather{"a": 1}', {"a": 1}),
        ("mistral", "[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]", {}),
        ("mistral", '[TOOL_CALLS][{"name": "weather", "arguments": {}, "id": "a"}]', {}),
        ("llama3_json", '{"type": "function", "name": "weather", "parameters": {"a": 1}}', {"a": 1}),
        ("openai", '<|channel|>commentary to=functions.weather json<|message|>{"a": 1}', {"a": 1}),
    ],
)
def test_other_spellings_that_models_use_are_calls_too(form, text, arguments):
    answer = say(text, EOS, form=form)
    assert (calls_of(answer), answer.text, answer.finish.reason) == (
        [("weather", arguments)],
        "",
        "tool_calls",
    )


def test_whitespace_is_dropped_only_around_calls():
    answer = say(f" a \n{call()}\n b c \n{call()}\n{call()} d\n", EOS)
    assert [block.text for block in answer.blocks] == [" a", "{}", "b c", "{}", "{}", "d\n"]


@pytest.mark.parametrize(
    ("rest", "began"),
    [
        *[(bad, False) for bad in ("{a: 1}}", "[1]}", '"x"}', "")],
        *[(f'{{"a": {bad}}}}}', True) for bad in ("1e999", "NaN", "01", r'"\ud800"', '"\n"', "[1,]", "1,")],
        ('{"a": ' + "[" * 2000, True),
        ('{"a": "cut', True),
        ("{}} more</tool_call>", True),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_malformed_call_comes_back_as_text(rest, began):
    answer = say(f"Hi \n{OPEN}{rest}", EOS)
    assert (answer.text, answer.finish.reason) == (f"Hi \n{OPEN}{rest}", "stop")
    assert len(of_kind(answer, CallStart)) == len(of_kind(answer, CallBroken)) == began


def test_the_call_after_a_broken_one_has_a_new_index():
    answer = say(OPEN + '{"a": }', call(), EOS)
    assert [event.index for event in of_kind(answer, CallEnd)] == [1]


@pytest.mark.parametrize("toolset", [None, Toolset([Tool("weather")], "none")])
def test_a_call_is_text_if_no_tool_may_be_called(toolset):
    assert say(call(a=1), EOS, toolset=toolset).text == call(a=1)


def test_a_call_that_the_limit_cuts_has_no_end_and_is_not_broken():
    answer = say(OPEN + '{"a": "cu')
    assert [(block.text, block.is_whole_call) for block in answer.blocks] == [('{"a": "cu', False)]
    assert answer.finish.reason == "length"


def test_without_parallel_calls_the_answer_ends_with_the_first():
    toolset = Toolset(TOOLS.tools, parallel=False)
    answer, choice = script_of("hermes").say(call(), "\n", call(), EOS, toolset=toolset)
    assert (calls_of(answer), answer.finish.reason) == ([("weather", {})], "tool_calls")
    assert choice.completion_tokens == len(answer.token_ids) == len(call())


def test_stop_strings_apply_to_the_answer_and_not_to_calls():
    answer = say(f"a{call(a='b.')}c.d", stop=[".", "tool", "ax"])
    assert (answer.text, calls_of(answer)) == ("ac", [("weather", {"a": "b."})])


def test_a_stop_string_in_a_broken_call_is_never_sent_as_text():
    answer, choice = script_of("hermes").say(OPEN + '{"a": "b.c" x', toolset=TOOLS, stop=["."])
    assert answer.text == OPEN + '{"a": "b'
    assert choice.completion_tokens == len(answer.token_ids)


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, " 1\n", " 1\n"),
        ({"type": "integer"}, "1", 1),
        ({"type": "integer"}, "many", "many"),
        ({"type": "boolean"}, "True", True),
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "7", "7"),
        ({"$ref": "#/$defs/list"}, "[1]", [1]),
        ({"enum": ["1", "2"]}, " 1", "1"),
        (None, "1", "1"),
    ],
)
def test_tag_values_are_typed_by_the_tools_schema(schema, text, value):
    parameters = {"properties": {"a": schema}, "$defs": {"list": {"type": "array"}}}
    output = written("qwen3_coder", [("weather", {"a": text})])
    answer = say(output, EOS, form="qwen3_coder", toolset=Toolset([Tool("weather", parameters=parameters)]))
    assert calls_of(answer) == [("weather", {"a": value})]


@pytest.mark.parametrize(
    ("template", "form"),
    [
        (TEMPLATE, "hermes"),
        ("<tool_call><function=f><parameter=p></tool_call>", "qwen3_coder"),
        ('<|start_header_id|>ipython {"name": f, "parameters": p}', "llama3_json"),
        ("[TOOL_CALLS]", "mistral"),
        ("<|channel|>commentary to=functions.f<|message|><|call|>", "openai"),
    ],
    ids=lambda value: value[-12:],
)
def test_the_format_is_detected_from_the_chat_template(template, form):
    script = Script(small_card(chat_templates={"default": template}))
    answer, _ = script.say(written(form, [("weather", {"a": "b"})]), EOS, toolset=TOOLS)
    assert calls_of(answer) == [("weather", {"a": "b"})]


@pytest.mark.parametrize("field", ["response_template", "tool_call_template"])
def test_a_new_format_is_only_data(field):
    source = {"fields": {"tool_calls": {"open": "<go>", "close": "</go>", "content": "json"}}}
    answer, _ = Script(small_card(**{field: source})).say('<go>{"name": "weather"}</go>', EOS, toolset=TOOLS)
    assert calls_of(answer) == [("weather", {})]


@pytest.mark.parametrize("template", ["", '<tool_call>"name" "arguments"<arg_key></tool_call>'])
def test_tools_for_a_model_with_no_known_format_are_refused_unless_the_choice_is_none(template):
    response_format = Script(small_card(chat_templates={"default": template})).decoder.format
    with pytest.raises(ApiError, match=r"`tools`.*--tool-call-parser"):
        turn_grammar(response_format, Conversation([], toolset=TOOLS), "", None)
    assert (
        turn_grammar(response_format, Conversation([], toolset=Toolset(TOOLS.tools, "none")), "", None)
        is None
    )
