"""Whatever a client passes off as a schema gets a grammar or a 400, in every model's format."""

import json

from hypothesis import given
from hypothesis import strategies as st

from tests.frontend.output.call_formats import FORMATS, PROMPTS, script_of, written
from tests.support import odd_values
from tokenbus_frontend.grammar.turn import turn_grammar
from tokenbus_frontend.request import Conversation, Message, Tool, Toolset
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.job import Grammar


@given(
    form=st.sampled_from(FORMATS),
    schema=odd_values.schemas,
    choice=st.sampled_from(["auto", "required"]),
    strict=st.booleans(),
    kind=st.sampled_from(["json_schema", "structural_tag", "choice"]),
)
def test_an_odd_schema_gets_a_grammar_or_a_400(form, schema, choice, strict, kind):
    toolset = Toolset([Tool("weather", parameters=schema, strict=strict)], choice)
    conversation = Conversation([Message("user", ["Hi"])], toolset=toolset)
    own = Grammar(kind, json.dumps(schema))
    try:
        grammar = turn_grammar(script_of(form).decoder.format, conversation, PROMPTS[form], own)
    except ApiError as error:
        assert error.status == 400
    else:
        assert json.loads(grammar.source)["type"] == "structural_tag"


@given(schema=odd_values.schemas, value=st.sampled_from(["Oslo", "1e999", "null", "[1]", "9" * 30]))
def test_an_odd_schema_does_not_break_a_call_whose_values_it_types(schema, value):
    output, toolset = (
        written("qwen3_coder", [("weather", {"city": value})]),
        Toolset([Tool("weather", "", schema)]),
    )
    answer, _ = script_of("qwen3_coder").say(output, prompt=PROMPTS["qwen3_coder"], toolset=toolset)
    [call] = answer.blocks
    assert list(json.loads(call.text)) == ["city"]
