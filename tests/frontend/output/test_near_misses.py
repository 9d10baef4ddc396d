"""Calls as models really write them."""

import pytest
from tokenizers import Tokenizer

from tests.frontend.output.call_formats import FORMATS, PROMPTS, script_of, written
from tests.frontend.output.harness import HEADER, Script
from tests.frontend.output.test_calls import calls_of
from tests.support.tokenizers import EOS, card_of, small_tokenizer
from tests.support.tool_model import call
from tokenbus_frontend.request import Tool, Toolset

PARAMETERS = {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
OSLO = {"city": "Oslo", "days": 2}
SPELLINGS = {
    "qwen3_coder": "<tool_call>\n<function=weather>\n<parameter=city>\n{}\n</parameter>\n"
    "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
    "minimax_m2": '<minimax:tool_call>\n<invoke name="weather">\n<parameter name="city">{}</parameter>\n'
    '<parameter name="days">2</parameter>\n</invoke>\n</minimax:tool_call>',
    "glm47": "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>{}</arg_value>\n"
    "<arg_key>days</arg_key>\n<arg_value>2</arg_value>\n</tool_call>",
}


def say(form, text, parameters=PARAMETERS, **options):
    toolset = Toolset([Tool("weather", parameters=parameters)])
    return script_of(form).say(text, EOS, toolset=toolset, **options)[0]


@pytest.mark.parametrize("form", SPELLINGS)
@pytest.mark.parametrize(
    "value",
    [
        '<config>\n  <parameter name="a">1</parameter>\n</config>',
        '<config>\n  <parameter name="a">1</parameter>\n  <parameter name="b">2</parameter>\n</config>',
        '<config>\n  <parameter name="days">1</parameter>\n</config>',
        "<function=f>\n<parameter=a>\n1\n</parameter>\n</function>\nis an example",
        "a </arg_value> b </parameter> c </tool_call> d </invoke> e",
        "an open <parameter=x> or <arg_key>x</arg_key><arg_value> tag",
    ],
)
def test_a_value_with_tags_in_it_is_read_whole(form, value):
    answer = say(form, SPELLINGS[form].format(value))
    assert (calls_of(answer), answer.text) == ([("weather", {"city": value, "days": 2})], "")


@pytest.mark.parametrize(
    ("form", "dropped"),
    [
        ("qwen3_coder", ("Oslo\n</parameter>", "Oslo")),
        ("qwen3_coder", ("2\n</parameter>", "2")),
        ("qwen3_coder", ("\n</tool_call>", "")),
        ("qwen3_coder", ("\n</function>", "")),
        ("qwen3_coder", ("\n</function>\n</tool_call>", "")),
        ("qwen3_coder", ("<tool_call>\n", "")),
        ("qwen3_coder", ("tool_call>", "")),
        ("minimax_m2", ("Oslo</parameter>", "Oslo")),
        ("minimax_m2", ("2</parameter>", "2")),
        ("minimax_m2", ("<minimax:tool_call>\n", "")),
        ("minimax_m2", ("\n</minimax:tool_call>", "")),
        ("glm47", ("Oslo</arg_value>", "Oslo")),
        ("glm47", ("2</arg_value>", "2")),
    ],
)
def test_a_dropped_tag_loses_no_argument(form, dropped):
    text = SPELLINGS[form].format("Oslo")
    text = text[12:-13] if dropped[0] == "tool_call>" else text.replace(*dropped)
    answer = say(form, text)
    assert (calls_of(answer), answer.text) == ([("weather", OSLO)], "")


@pytest.mark.parametrize(
    ("parameters", "text", "value"),
    [
        ({"allOf": [{"properties": {"city": {"type": "integer"}}}]}, "1", 1),
        ({"oneOf": [{"$ref": "#/$defs/a~1b"}], "$defs": {"a/b": {"properties": {"city": True}}}}, "[1]", [1]),
        ({"if": {}, "then": {"properties": {"city": {"minimum": 0}}}}, "1.5", 1.5),
        ({"patternProperties": {"^ci": {"type": "boolean"}, "(": {}}}, "False", False),
        (
            {"properties": {"city": {"$ref": "#n"}}, "$defs": {"n": {"$anchor": "n", "type": "string"}}},
            "1",
            "1",
        ),
        ({"properties": {"city": {"$ref": "#/anyOf/0"}}, "anyOf": [{"maxLength": 5}]}, "1", "1"),
        ({"properties": {"city": {"type": "string", "nullable": True}}}, "None", None),
        (
            {"properties": {"city": {"type": "object"}}},
            "{'lang': 'fr', 'a': (None,)}",
            {"lang": "fr", "a": [None]},
        ),
        ({"properties": {"city": {"type": "string"}}}, "{'lang': 'fr'}", "{'lang': 'fr'}"),
    ],
)
def test_a_value_gets_its_type_from_any_legal_schema(parameters, text, value):
    answer = say("qwen3_coder", SPELLINGS["qwen3_coder"].format(text), parameters)
    assert calls_of(answer)[0][1]["city"] == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r"'a\'b\x41\u00e9\U0001f9a9\n'", "a'bAé🦩\n"),
        (r'"\d+"', r"\d+"),
        ('"""a "b"\nc"""', 'a "b"\nc'),
        ("''", ""),
        (r"'\033[0m\0'", "\033[0m\0"),
        ("[1, -2.5e3, (true, None), {'a': {}},]", [1, -2500.0, [True, None], {"a": {}}]),
    ],
)
def test_pythons_literals_become_json(text, value):
    assert calls_of(say("pythonic", f"[weather(city={text})]")) == [("weather", {"city": value})]


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("pythonic", "[1] and [see(this)] or [other(a=1)]"),
        ("pythonic", "[weather(city=__import__('os'))]"),
        ("pythonic", '[weather(city="say("a")")]'),
        ("llama3_json", '{"name": "Bob", "parameters": {}}'),
        ("glm47", "Write <tool_call> and then a name"),
        ("glm47", "Write <tool_call>...</tool_call> or <tool_call>a name</tool_call>"),
    ],
)
def test_text_that_only_looks_like_a_call_stays_text(form, text):
    answer = say(form, text)
    assert (calls_of(answer), answer.text) == ([], text)


@pytest.mark.parametrize(
    ("form", "text", "expected"),
    [
        ("hermes", call("Weather", days=2), ("Weather", {"days": 2})),
        ("hermes", call("other"), ("other", {})),
        (
            "qwen3_coder",
            SPELLINGS["qwen3_coder"].format("Oslo").replace("weather", "Weather"),
            ("Weather", OSLO),
        ),
        ("pythonic", "[Weather(days=2)]", ("Weather", {"days": 2})),
    ],
)
def test_a_call_of_a_tool_that_was_not_offered_is_left_for_the_client_to_refuse(form, text, expected):
    answer = say(form, text)
    assert (calls_of(answer), answer.finish.reason) == ([expected], "tool_calls")


@pytest.mark.parametrize("thought", ["Use <tool_call> tags, so", f"As in {call('example')} here"])
def test_reasoning_that_only_speaks_of_calls_goes_on(thought):
    toolset = Toolset([Tool("weather")])
    script = script_of("hermes")
    answer, choice = script.say(thought, "</think>", "a", EOS, prompt=HEADER + "<think>", toolset=toolset)
    assert (answer.reasoning, answer.text, calls_of(answer)) == (thought, "a", [])
    assert choice.reasoning_tokens == len(script.ids(thought, "</think>"))


@pytest.mark.parametrize("form", SPELLINGS)
@pytest.mark.parametrize("separator", ["", "\n"])
def test_example_calls_in_a_value_are_neither_made_nor_cut_it(form, separator):
    value = "As in:\n" + separator.join([SPELLINGS[form].format("Rome")] * 2)
    answer = say(form, SPELLINGS[form].format(value))
    assert (calls_of(answer), answer.text) == ([("weather", {"city": value, "days": 2})], "")


def test_a_tag_in_a_value_may_be_named_as_an_argument_that_is_still_to_come():
    value = '<config>\n<parameter name="days">1</parameter>\n</config>'
    answer = say("minimax_m2", SPELLINGS["minimax_m2"].format(value))
    assert (calls_of(answer), answer.text) == ([("weather", {"city": value, "days": 2})], "")


def test_many_calls_that_each_drop_a_tag_are_all_read():
    text = SPELLINGS["qwen3_coder"].format("Oslo").replace("2\n</parameter>", "2")
    assert calls_of(say("qwen3_coder", "\n".join([text] * 12))) == [("weather", OSLO)] * 12


@pytest.mark.parametrize(
    ("form", "text"),
    [
        *((form, text.format("Oslo")) for form, text in SPELLINGS.items()),
        ("gemma4", '<|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>'),
        ("pythonic", '[weather(city="Oslo", days=2)]'),
    ],
)
def test_a_key_may_have_brackets(form, text):
    answer = say(form, text.replace("city", "city[]"))
    assert calls_of(answer) == [("weather", {"city[]": "Oslo", "days": 2})]


@pytest.mark.parametrize("pattern", ["^(?:(?:c{200}){200})?city", "(" * 16 + "c" + ")+" * 16, "(?x)city"])
def test_a_key_pattern_that_is_costly_to_compile_is_passed_over(pattern):
    parameters = {"patternProperties": {pattern: {"type": "integer"}}}
    answer = say("qwen3_coder", SPELLINGS["qwen3_coder"].format("1"), parameters)
    assert calls_of(answer)[0][1]["city"] == "1"


def test_a_token_that_ends_reasoning_and_starts_a_call_that_breaks_is_counted_once():
    tokenizer = Tokenizer.from_str(small_tokenizer().to_str())
    tokenizer.add_tokens(["so<"])
    script = Script(card_of(tokenizer, tool_call_parser="hermes", reasoning_parser="qwen3"))
    thought = ("so<", 'tool_call>{"name": "weather", "arguments": {"a": oops', "</think>")
    toolset = Toolset([Tool("weather")])
    answer, choice = script.say(*thought, "a", EOS, prompt=HEADER + "<think>", toolset=toolset)
    assert (answer.reasoning, answer.text) == ("".join(thought[:2]), "a")
    assert choice.reasoning_tokens == len(script.ids(*thought))


@pytest.mark.parametrize(
    ("form", "text"), [("hermes", call(**OSLO)), ("qwen3_coder", SPELLINGS["qwen3_coder"].format("Oslo"))]
)
@pytest.mark.parametrize(("opened", "opening"), [("<think>", ""), ("", "<think>")])
def test_a_call_ends_reasoning_that_was_left_open(form, text, opened, opening):
    answer = say(form, f"{opening}I will look.\n{text}", prompt=HEADER + opened)
    assert (answer.reasoning, calls_of(answer)) == ("I will look.", [("weather", OSLO)])
    assert (answer.text, answer.finish.reason) == ("", "tool_calls")


@pytest.mark.parametrize("form", FORMATS)
def test_a_name_in_the_wrong_case_is_a_call_in_every_format(form):
    answer = say(form, written(form, [("Weather", OSLO)]), prompt=PROMPTS[form])
    assert calls_of(answer) == [("Weather", OSLO)]
