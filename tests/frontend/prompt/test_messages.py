"""Equivalent spellings of a conversation give the same prompt, in the form that the template needs."""

import json

import pytest

from tests.frontend.prompt.small_models import builder_of, chat
from tokenbus_frontend.request import Message, ToolCall

AS_JSON = "{{ messages | tojson }}"
LINE = "{{ m.role }}:{{ m.content }};"
PARTS = "{{ m.role }}:{% for part in m.content %}{{ part.text }}{% endfor %};"


def each(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


def text_of(template, *turns, **options):
    return builder_of(template).build(chat(*turns, **options)).text


def seen(*turns):
    return json.loads(text_of(AS_JSON, *turns))


def system(text):
    return Message("system", [text])


def test_parts_are_joined_by_newlines_and_missing_content_is_empty():
    assert seen(Message("user", ["a", "b"]), Message("assistant")) == [
        {"role": "user", "content": "a\nb"},
        {"role": "assistant", "content": ""},
    ]


@pytest.mark.parametrize(
    "body",
    [
        LINE,
        PARTS,
        "{{ m.role }}:{{ m.content[0]['text'] }};",
        "{% if m.role == 'user' %}" + PARTS + "{% else %}" + LINE + "{% endif %}",
        "{% if m.content is string %}" + LINE + "{% else %}" + PARTS + "{% endif %}",
    ],
)
def test_content_is_a_string_or_a_list_as_each_role_needs(body):
    turns = [system("s"), Message("user", ["a", "b"]), Message("assistant"), Message("tool", ["r"])]
    assert text_of(each(body), *turns) == "system:s;user:a\nb;assistant:;tool:r;"
    continued = text_of(each(body), "a", Message("assistant", ["b"]), continue_final_message=True)
    assert continued == "user:a;assistant:b"


def test_developer_is_system_unless_the_template_knows_it():
    turn = Message("developer", ["d"])
    assert text_of(each(LINE), turn) == "system:d;"
    assert text_of(each("{{ '!' if m.role == 'developer' }}" + LINE), turn) == "!developer:d;"


def test_reasoning_is_under_every_key_that_templates_read():
    [turn] = seen(Message("assistant", ["a"], reasoning="why"))
    assert turn["reasoning_content"] == turn["reasoning"] == turn["thinking"] == "why"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [('{"a":  1}', {"a": 1}), ({"a": 1}, {"a": 1}), ("", {}), ("null", {}), ('{"a": ', '{"a": ')],
)
def test_arguments_are_objects_unless_they_cannot_be(arguments, expected):
    [turn] = seen(Message("assistant", tool_calls=[ToolCall("x", "f", arguments)]))
    function = {"name": "f", "arguments": expected}
    assert turn["tool_calls"] == [{"id": "x", "type": "function", "function": function}]


@pytest.mark.parametrize("arguments", ['{"a":1}', {"a": 1}])
def test_template_that_concatenates_arguments_gets_text(arguments):
    template = each("{{ m.content }}{% for c in m.tool_calls %}{{ '=' + c.function.arguments }}{% endfor %}")
    assert text_of(template, Message("assistant", tool_calls=[ToolCall("x", "f", arguments)])) == '={"a": 1}'


def test_results_get_the_id_and_name_of_their_call():
    calls = [ToolCall(None, "f", {}), ToolCall(None, "g", {}), ToolCall("x", "h", {})]
    results = [Message("tool", tool_call_id="x"), Message("tool", name="g"), Message("tool")]
    first, *answers = seen(Message("assistant", tool_calls=calls), *results)
    assert [call["id"] for call in first["tool_calls"]] == ["call00001", "call00002", "x"]
    pairs = [(turn["tool_call_id"], turn["name"]) for turn in answers]
    assert pairs == [("x", "h"), ("call00002", "g"), ("call00001", "f")]


@pytest.mark.parametrize("otherwise", ["", "{{ raise_exception('System must be first') }}"])
def test_later_system_message_joins_a_neighbour_if_the_template_cannot_take_it(otherwise):
    template = each(
        "{% if m.role != 'system' or loop.first %}" + LINE + "{% else %}" + otherwise + "{% endif %}"
    )
    answer = Message("assistant", ["a"])
    turns = [system("1"), system("2"), "u", system("3"), answer, system("4"), "v", answer, system("5")]
    assert (
        text_of(template, *turns) == "system:1\n\n2;user:u\n\n3;assistant:a;user:4\n\nv;assistant:a;user:5;"
    )


def test_later_system_message_stays_if_the_template_takes_it():
    assert text_of(each(LINE), "u", system("s")) == "user:u;system:s;"


def test_system_message_is_not_lost_to_a_template_that_ignores_the_role():
    template = each("{% if m.role != 'system' %}" + LINE + "{% endif %}")
    assert text_of(template, system("s"), "u") == "user:s\n\nu;"
