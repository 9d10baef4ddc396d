"""Which format a card gets, and what of it frontends of the first release are shown."""

import pytest

from tests.frontend.grammar.test_turn_grammar import accepts
from tests.frontend.output.harness import HEADER, Script
from tests.frontend.output.test_calls import calls_of
from tests.support import tool_model
from tests.support.families import FAMILIES, Family, family_card
from tests.support.tokenizers import CHAT_TEMPLATE, EOS, small_card
from tokenbus_frontend.grammar.turn import turn_grammar
from tokenbus_frontend.request import Conversation, Tool, Toolset
from tokenbus_protocol.formats.catalog import choose_format
from tokenbus_protocol.formats.report import describe_calls, describe_reasoning, with_format
from tokenbus_worker.model_files.response_format import read_response_format

OWN = {"fields": {"tool_calls": {"open": "<go>", "close": "</go>", "content": "json"}}}
NEW = FAMILIES["python"].template


def with_call(call):
    return Family((), call, None).template


def choice_for(template, **fields):
    return choose_format(small_card(chat_templates={"default": template}, **fields))


@pytest.mark.parametrize(
    ("template", "fields", "told"),
    [
        (tool_model.TEMPLATE, {"tool_call_parser": "mistral"}, "--tool-call-parser mistral; not proved"),
        (tool_model.TEMPLATE, {"tool_call_parser": "hermes"}, "--tool-call-parser hermes; proved"),
        (tool_model.TEMPLATE, {"response_template": OWN}, "hermes in the catalogue; proved"),
        (NEW, {"response_template": OWN}, "the model's response_template; not proved"),
        (NEW, {}, "derived from the chat template; proved"),
        (NEW, {"tool_call_parser": "apertus"}, "derived from the chat template; proved"),
        (CHAT_TEMPLATE, {}, "no format fits"),
        ("{% if", {}, "no format fits"),
        (with_call("{{ name }} {{ arguments.values() | join }}"), {}, "no format fits"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_the_order_is_operator_catalogue_model_derived(template, fields, told):
    assert describe_calls(choice_for(template, **fields)).startswith(told)


def test_a_template_that_quotes_every_value_is_proved_on_a_plain_call():
    call = '[{{ name }}({% for k, v in arguments.items() %}{{ k }}="{{ v }}"{% endfor %})]'
    assert (
        describe_calls(choice_for(with_call(call)))
        == "pythonic in the catalogue; proved on a plain call only"
    )


def test_a_template_that_tells_the_model_another_spelling_is_believed():
    template = "Write functools[...]" + with_call(
        '{"name": "{{ name }}", "arguments": {{ arguments | tojson }}}'
    )
    assert describe_calls(choice_for(template)) == "phi4_mini_json in the catalogue; not proved"


@pytest.mark.parametrize(
    "template",
    [
        CHAT_TEMPLATE + "{% if add_generation_prompt %}{{ '<mull>' if thinking else '</mull>' }}{% endif %}",
        CHAT_TEMPLATE.replace("message.content", "message.content.split('</mull>')[-1]"),
        CHAT_TEMPLATE.replace(
            "{{ message.content }}",
            "{% if message.content is string %}{{ message.content }}"
            "{% else %}{% for part in message.content %}"
            "{{ part.text or '<mull>' + part.thinking + '</mull>' }}{% endfor %}{% endif %}",
        ),
    ],
    ids=["switch", "cut from history", "content part"],
)
def test_reasoning_markers_are_found_in_a_template_that_has_no_reasoning_field(template):
    choice = choose_format(family_card("python", chat_templates={"default": template}))
    assert describe_reasoning(choice).startswith("'<mull>' to '</mull>' (derived")


def test_a_template_that_prints_strings_bare_is_known_by_its_instructions():
    call = "[{{ name }}({% for k, v in arguments.items() %}{{ k }}={{ v }}{% endfor %})]"
    template = "Write [func_name1(a=b)]" + with_call(call)
    assert describe_calls(choice_for(template)) == "pythonic in the catalogue; not proved"


@pytest.mark.parametrize("markers", [("◁mull▷", "◁/mull▷"), ("%%mull%%", "%%end%%")])
def test_reasoning_markers_that_are_no_tokens_are_found_whole(markers):
    choice = choice_for(Family((), "", None, markers).template)
    assert describe_reasoning(choice).startswith("'{}' to '{}' (derived".format(*markers))


def test_a_part_of_a_marker_is_never_taken_to_end_reasoning():
    family = Family((), "<go>{{ name }}{{ arguments | tojson }}", None, ("-- mull --", "-- end --"))
    choice = choice_for(family.template.replace("and loop.last", "and m.tool_calls"))
    assert describe_reasoning(choice).startswith("none found")


def test_a_digit_in_a_marker_is_no_index():
    call = "<|go-1|>{{ name }}#{{ loop.index0 }}<|with-0|>{{ arguments | tojson }}<|go-2|>"
    written = choice_for(with_call(call)).description()["fields"]["tool_calls"]["write"]
    assert (written["begin"], written["end"]) == ("<|go-1|>{name}#{index}<|with-0|>", "<|go-2|>")


def calls_read(write, output):
    card = small_card(tool_call_template={"fields": {"tool_calls": {"write": write}}})
    answer, _ = Script(card).say(output, EOS, toolset=Toolset([Tool("f")]))
    return calls_of(answer), answer.text


@pytest.mark.parametrize("end", ["</go>", "<stop>", ""])
def test_every_end_that_a_grammar_allows_is_read(end):
    write = {"begin": "<go {name}>", "end": ["</go>", "<stop>", ""]}
    assert calls_read(write, f'<go f>{{"a": 1}}{end}So.') == ([("f", {"a": 1})], "So.")


def test_a_key_may_share_bytes_with_the_marker_after_it():
    write = {"begin": "⟦do⟧{name}", "end": "⟦/do⟧", "codec": "tags"}
    write |= {"argument": "⟦k⟧{key}⟦v⟧", "argument_end": "⟦/v⟧"}
    assert calls_read(write, "⟦do⟧f⟦k⟧城市⟦v⟧x⟦/v⟧⟦/do⟧") == ([("f", {"城市": "x"})], "")


def test_a_models_own_template_may_have_gemmas_quotes():
    arguments = {"unquoted_keys": True, "string_delims": [["<q>", "<q>"]]}
    field = {
        "open_pattern": r"<go>(?P<name>\w+)",
        "close": "</go>",
        "content": "json",
        "content_args": arguments,
    }
    card = small_card(response_template={"fields": {"tool_calls": field}})
    answer, _ = Script(card).say('<go>f{a:<q>"x<q>,b:[1]}</go>', toolset=Toolset([Tool("f")]))
    assert answer.blocks[0].text == '{"a": "\\"x", "b": [1]}'
    assert with_format(card, choose_format(card)).tool_call_template["fields"] == {}


def test_the_first_release_is_shown_only_what_it_can_read():
    card = family_card("python")
    described = with_format(card, choose_format(card))
    assert list(described.response_format["fields"]) == ["thinking", "tool_calls"]
    assert list(described.tool_call_template["fields"]) == ["thinking"]
    card = small_card(chat_templates={"default": tool_model.TEMPLATE})
    older = with_format(card, choose_format(card)).tool_call_template["fields"]["tool_calls"]
    assert "NAME" in older["tokenbus"]["write"]["begin"]


@pytest.mark.vllm
@pytest.mark.parametrize(
    ("call", "output"),
    [
        (
            '[TOOL_CALLS][{"name": "{{ name }}", "arguments": {{ arguments | tojson }},'
            ' "id": "{{ call.id }}"}]',
            '[TOOL_CALLS][{"name": "f", "arguments": {}, "id": "a1b2c3d4e"}]',
        ),
        (
            "[TOOL_CALLS]{{ name }}[CALL_ID]{{ call.id }}[ARGS]{{ arguments | tojson }}",
            "[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{}",
        ),
    ],
)
def test_a_catalogue_format_is_forced_in_the_templates_spelling(call, output):
    card = small_card(chat_templates={"default": with_call(call)}, tool_call_parser="mistral")
    conversation = Conversation([], toolset=Toolset([Tool("f")], "required"))
    assert accepts(turn_grammar(Script(card).decoder.format, conversation, HEADER, None), output)


@pytest.mark.vllm
def test_every_parser_name_of_the_installed_vllm_is_accepted():
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager

    for purpose, manager in (("reasoning", ReasoningParserManager), ("tool-call", ToolParserManager)):
        names = manager.list_registered()
        assert len(names) > 30
        assert [read_response_format(name, purpose) for name in names] == [None] * len(names)
