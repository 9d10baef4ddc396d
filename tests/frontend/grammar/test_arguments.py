"""Grammars for arguments that are not written as JSON."""

import json

import pytest

from tests.frontend.grammar.test_turn_grammar import accepts
from tests.frontend.output.call_formats import script_of, written
from tests.frontend.output.harness import HEADER
from tokenbus_frontend.grammar.turn import turn_grammar
from tokenbus_frontend.request import Conversation, Tool, Toolset


def grammar_of(form, parameters, choice="required", prompt=HEADER):
    toolset = Toolset([Tool("f", parameters=parameters, strict=True)], choice)
    return turn_grammar(script_of(form).decoder.format, Conversation([], toolset=toolset), prompt, None)


def one_enum_used_often(size):
    properties = {f"p{place}": {"$ref": "#/$defs/e"} for place in range(size)}
    return {"properties": properties, "$defs": {"e": {"enum": [f"choice{place}" for place in range(size)]}}}


def a_definition_for_each(size):
    properties = {
        f"p{place}": {"type": "array", "items": {"$ref": f"#/$defs/{place}"}} for place in range(size)
    }
    return {"properties": properties, "$defs": {str(place): {"type": "integer"} for place in range(size)}}


def a_long_key_with_many_choices(size):
    return {"properties": {"k" * 50 * size: {"enum": list(range(size))}}}


@pytest.mark.parametrize("form", ["qwen3_coder", "pythonic", "gemma4"])
@pytest.mark.parametrize("schema", [one_enum_used_often, a_definition_for_each, a_long_key_with_many_choices])
def test_a_grammar_grows_no_faster_than_its_schema(form, schema):
    small, large = (
        len(grammar_of(form, schema(size)).source) / len(json.dumps(schema(size))) for size in (125, 250)
    )
    assert large < 1.3 * small


@pytest.mark.vllm
def test_a_value_in_tags_fits_the_definitions_that_it_refers_to():
    node = {"type": "object", "properties": {"n": {"type": "integer"}, "next": {"$ref": "#/$defs/node"}}}
    grammar = grammar_of(
        "qwen3_coder", {"properties": {"a": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}}
    )
    for last, fits in ((2, True), ("x", False)):
        assert accepts(grammar, written("qwen3_coder", [("f", {"a": {"n": 1, "next": {"n": last}}})])) is fits


@pytest.mark.vllm
def test_a_call_without_its_outer_marker_does_not_escape_the_grammar():
    parameters = {"properties": {"a": {"type": "integer"}}}
    good = written("qwen3_coder", [("f", {"a": 1})])
    bare = written("qwen3_coder", [("f", {"a": "x"})]).removeprefix("<tool_call>")
    in_text = grammar_of("qwen3_coder", parameters, "auto")
    assert (accepts(in_text, f"So {good}"), accepts(in_text, f"So {bare}")) == (True, False)
    in_reasoning = grammar_of("qwen3_coder", parameters, prompt=HEADER + "<think>")
    assert [accepts(in_reasoning, f"{thought}</think>{good}") for thought in ("So", bare)] == [True, False]
