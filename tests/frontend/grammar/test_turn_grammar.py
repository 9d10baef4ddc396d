"""The tags, judged by xgrammar's own matcher."""

import json
from functools import cache

import pytest

from tests.frontend.output.call_formats import FORMATS, PROMPTS, reasoned, script_of, written
from tokenbus_frontend.grammar.turn import turn_grammar
from tokenbus_frontend.request import Conversation, Message, Tool, Toolset
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.job import Grammar

# xgrammar comes with vLLM.
pytestmark = pytest.mark.vllm

CITY = {"type": "object", "properties": {"days": {"type": "integer"}}, "required": ["days"]}
TOOLS = [Tool("weather", parameters=CITY), Tool("now")]
GOOD, NOW = ("weather", {"days": 3}), ("now", {})
WRONG = [("weather", {"days": "x"}), ("weather", {}), ("other", {"days": 3})]
SCHEMA = Grammar("json_schema", json.dumps(CITY))
HEADER = PROMPTS["hermes"]


def grammar_of(form, toolset=None, grammar=None, opened=""):
    conversation = Conversation([Message("user", ["Hi"])], toolset=toolset)
    return turn_grammar(script_of(form).decoder.format, conversation, PROMPTS[form] + opened, grammar)


@cache
def compiled(source):
    import xgrammar

    return xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([])).compile_structural_tag(source)


def accepts(grammar, text):
    import xgrammar

    matcher = xgrammar.GrammarMatcher(compiled(grammar.source), terminate_without_stop_token=True)
    return matcher.accept_string(text) and matcher.is_terminated()


def answered(form, text):
    return f"<|channel|>final<|message|>{text}" if form.startswith("openai") else text


@pytest.mark.parametrize("form", FORMATS)
def test_required_allows_only_valid_calls_after_any_reasoning(form):
    grammar = grammar_of(form, Toolset(TOOLS, "required"))
    for call in (GOOD, NOW):
        assert accepts(grammar, written(form, [call]))
        assert accepts(grammar, reasoned(form, "a {b") + written(form, [call]))
    for text in ["", answered(form, "Hi"), reasoned(form, "a"), *(written(form, [call]) for call in WRONG)]:
        assert not accepts(grammar, text)


@pytest.mark.parametrize("form", FORMATS)
def test_named_allows_only_that_tool(form):
    grammar = grammar_of(form, Toolset(TOOLS, "required", "now"))
    assert [accepts(grammar, written(form, [call])) for call in (NOW, GOOD)] == [True, False]


@pytest.mark.parametrize("form", ["hermes", "qwen3_coder", "mistral", "mistral/array"])
@pytest.mark.parametrize("parallel", [True, False])
def test_a_second_call_needs_parallel(form, parallel):
    grammar = grammar_of(form, Toolset(TOOLS, "required", parallel=parallel))
    assert accepts(grammar, written(form, [GOOD, NOW])) == parallel


@pytest.mark.parametrize("form", FORMATS)
def test_tools_with_a_schema_allow_a_call_or_a_valid_answer(form):
    grammar = grammar_of(form, Toolset(TOOLS), SCHEMA)
    assert accepts(grammar, written(form, [GOOD]))
    assert accepts(grammar, reasoned(form, "so") + answered(form, '{"days": 1}'))
    assert not accepts(grammar, answered(form, '{"days": "1"}'))


@pytest.mark.parametrize("form", ["hermes", "qwen3_coder", "mistral", "mistral/array"])
def test_strict_under_auto_leaves_text_free_and_binds_calls(form):
    assert grammar_of(form, Toolset(TOOLS)) is None
    grammar = grammar_of(form, Toolset([Tool("weather", parameters=CITY, strict=True)]))
    assert accepts(grammar, "Just < text [")
    assert accepts(grammar, "Well: " + written(form, [GOOD, GOOD]))
    assert not accepts(grammar, "Well: " + written(form, WRONG[:1]))


OLD_TAG = {"structures": [{"begin": "<a>", "schema": {"type": "integer"}, "end": "</a>"}], "triggers": ["<a"]}


@pytest.mark.parametrize(
    ("grammar", "right", "wrong"),
    [
        (SCHEMA, '{"days": 1}', "{}"),
        (Grammar("json_object"), '{"a": [1]}', "[1]"),
        (Grammar("regex", "a+b"), "aab", "b"),
        (Grammar("choice", '["yes", "no"]'), "no", "maybe"),
        (Grammar("ebnf", 'root ::= "x" [0-9]'), "x1", "x"),
        (Grammar("structural_tag", '{"format": {"type": "const_string", "value": "z"}}'), "z", "y"),
        (Grammar("structural_tag", json.dumps(OLD_TAG)), "so <a>1</a>", "<a>b</a>"),
    ],
)
def test_every_kind_of_grammar_binds_what_follows_the_reasoning(grammar, right, wrong):
    may_open, opened = (grammar_of("hermes", None, grammar, end) for end in ("", "<think>\n"))
    for tag, before in [(may_open, ""), (may_open, "<think>a</think>\n\n"), (opened, "a < b</think>")]:
        assert (accepts(tag, before + right), accepts(tag, before + wrong)) == (True, False)
    assert not accepts(opened, right)
    assert grammar_of("hermes", None, grammar, "<think>\n\n</think>\n\n") is grammar


@pytest.mark.parametrize("form", ["hermes", "qwen3_coder"])
@pytest.mark.parametrize(
    "odd",
    [
        {"type": "string", "pattern": r"^(?!\.)(a)\1\p{L}$"},
        {"type": "string", "pattern": "^[a-z]+$", "format": "no-such"},
        {"type": "string", "minLength": 5, "maxLength": 2},
        {"$ref": "#/$defs/missing"},
        {"$ref": "#/properties/odd"},
        {"type": "str", "enum": [], "required": True},
        {"anyOf": [{"type": ["string", "null"]}, {"$ref": "#"}]},
        False,
    ],
)
def test_a_loose_schema_that_xgrammar_refuses_still_forces_a_call(form, odd):
    schema = {"properties": {"days": {"type": "integer"}, "odd": odd}, "required": ["days"]}
    grammar = grammar_of(form, Toolset([Tool("weather", parameters=schema)], "required"))
    assert accepts(grammar, written(form, [("weather", {"days": 1, "odd": "abc"})]))
    assert not accepts(grammar, written(form, WRONG[:1]))


def test_compact_json_is_exact_unless_the_prompt_opened_reasoning():
    compact = Grammar("json_schema", SCHEMA.source, disable_any_whitespace=True)
    assert grammar_of("hermes", None, compact) is compact
    opened = grammar_of("hermes", None, compact, "<think>")
    assert [accepts(opened, f'a</think>{{{gap}"days":1}}') for gap in ("", "  ")] == [True, False]


@pytest.mark.parametrize("schema", ['{"$ref": "#"}', '{"anyOf": [{"$ref": "#"}]}'])
def test_a_circular_schema_is_refused_before_any_reasoning(schema):
    with pytest.raises(ApiError, match="nothing satisfies it"):
        grammar_of("hermes", None, Grammar("json_schema", schema))


def test_a_keyword_that_would_be_passed_over_is_refused():
    with pytest.raises(ApiError, match="uniqueItems"):
        grammar_of("hermes", None, Grammar("json_schema", '{"items": {"uniqueItems": true}}'))
