import json
import re

import pytest

from tests.frontend.prompt.small_models import CHATML, builder_of, card_of, chat, specials_in
from tokenbus_frontend.prompt.builder import PromptBuilder
from tokenbus_frontend.request import Message, Tool, ToolCall, Toolset
from tokenbus_frontend.request.errors import ApiError

SCHEMA = {"type": "object", "properties": {"z": {"type": "string"}, "a": {"type": "integer"}}}
TOOLS = [Tool("weather", "Gives the <weather>.", SCHEMA)]
SHOWS_TOOLS = "{{ tools | tojson }}"
NINE_CHARACTER_IDS = """
{%- macro shown(id) %}
{%- if id | length != 9 or not id.isalnum() %}{{ raise_exception("bad id") }}{% endif %}({{ id }})
{%- endmacro %}
{%- for m in messages %}{{ m.content }}
{%- for call in m.tool_calls %}{{ shown(call.id) }}{% endfor %}
{%- if m.role == "tool" %}{{ shown(m.tool_call_id) }}{% endif %}
{%- endfor %}"""


def text_of(template, *turns, **options):
    return builder_of(template).build(chat(*turns or ["hi"], **options)).text


@pytest.mark.parametrize("choice", ["auto", "none", "required"])
def test_the_template_gets_tools_in_openais_shape_whatever_the_choice(choice):
    function = {"name": "weather", "description": "Gives the <weather>.", "parameters": SCHEMA}
    expected = json.dumps([{"type": "function", "function": function}])
    assert text_of(SHOWS_TOOLS, toolset=Toolset(TOOLS, choice)) == expected


def test_every_spelling_of_a_bare_tool_gives_one_prompt():
    empty = {"type": "object", "properties": {}}
    spellings = [Tool("f"), Tool("f", "", {}), Tool("f", None, empty, strict=True)]
    assert len({text_of(SHOWS_TOOLS, toolset=Toolset([tool])) for tool in spellings}) == 1


def test_an_empty_toolset_is_no_tools():
    assert text_of(SHOWS_TOOLS, toolset=Toolset([])) == "null"


def test_special_tokens_in_tools_and_effort_are_plain_text():
    end = "<|im_end|>"
    toolset = Toolset([Tool(end, end, {"properties": {end: {"enum": [end]}}})])
    template = SHOWS_TOOLS + "{{ reasoning_effort }}</s>"
    prompt = builder_of(template).build(chat("hi", toolset=toolset, reasoning_effort=end))
    assert (prompt.text.count(end), specials_in(prompt)) == (5, ["</s>"])


def test_a_template_that_drops_tools_refuses_them_even_if_a_message_names_them():
    with pytest.raises(ApiError, match="chat template drops them") as caught:
        text_of(CHATML, "weather", toolset=Toolset(TOOLS))
    assert (caught.value.status, caught.value.field) == (400, "tools")


def test_tools_that_may_not_be_called_may_be_dropped():
    assert text_of(CHATML, toolset=Toolset(TOOLS, "none")) == text_of(CHATML)


def test_tools_pick_the_tool_use_template_which_may_fail_without_them():
    tool_use = "{% for t in tools %}{{ t.function.name }}:{% endfor %}"
    tool_use += "{% for m in messages %}{{ m.content[0].text }}{% endfor %}"
    builder = PromptBuilder(card_of(chat_templates={"default": "plain", "tool_use": tool_use}))
    assert builder.build(chat("hi", toolset=Toolset(TOOLS))).text == "weather:hi"


def test_a_lone_surrogate_in_a_tool_names_the_tools():
    with pytest.raises(ApiError, match="`tools` holds a lone surrogate"):
        text_of(SHOWS_TOOLS, toolset=Toolset([Tool("f", "\ud800")]))


def test_any_dialects_call_ids_suit_a_template_that_demands_nine_characters():
    ids = ["Abc123xyz", "call_" + "0" * 24, "toolu_" + "0" * 24, "1", "call_1234", None]
    calls = Message("assistant", tool_calls=[ToolCall(id, "f", {}) for id in ids])
    results = [Message("tool", ["ok"], tool_call_id=id) for id in ids]
    shown = re.findall(r"\((\w+)\)", text_of(NINE_CHARACTER_IDS, "hi", calls, *results))
    assert shown[:6] == shown[6:]
    assert (shown[0], len(set(shown))) == ("Abc123xyz", 6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "//"),
        ({"thinking": False}, "False/False/"),
        ({"thinking": True}, "True/True/"),
        ({"reasoning_effort": "none"}, "False/False/none"),
        ({"reasoning_effort": "low"}, "True/True/low"),
        ({"reasoning_effort": "low", "thinking": False}, "False/False/low"),
        ({"thinking": True, "template_kwargs": {"enable_thinking": False}}, "False/False/"),
        ({"reasoning_effort": "low", "template_kwargs": {"reasoning_effort": "max"}}, "True/True/max"),
    ],
)
def test_thinking_controls_reach_the_template_below_explicit_variables(options, expected):
    assert text_of("{{ enable_thinking }}/{{ thinking }}/{{ reasoning_effort }}", **options) == expected
