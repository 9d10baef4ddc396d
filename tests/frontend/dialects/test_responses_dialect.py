import json
from types import SimpleNamespace

import pytest

from tests.support.offline import respond
from tests.support.responses import WEATHER, events_of
from tests.support.tokenizers import small_card
from tokenbus_frontend.dialects.responses import ROUTES
from tokenbus_frontend.dialects.responses.create import parse_response
from tokenbus_frontend.model import Model
from tokenbus_frontend.request import Message, ToolCall
from tokenbus_frontend.request.errors import ApiError, unavailable
from tokenbus_frontend.request.events import Text

CLOCK = {"type": "function", "name": "clock"}


def parsed(**body):
    return parse_response({"model": "m", "input": "Hi", **body})


def conversation(**body):
    return parsed(**body).request.prompts[0]


def test_replayed_items_become_one_assistant_message_whatever_extra_keys_they_have():
    thought = [{"type": "reasoning_text", "text": "Hm."}]
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "reasoning", "id": "rs_1", "summary": [], "content": thought, "status": None},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Wait.", "parsed": {}}]},
        {"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}", "namespace": None},
        {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_text", "text": "Sun"}]},
    ]
    assert conversation(input=items, instructions="Be brief.").messages == [
        Message("system", ["Be brief."]),
        Message("user", ["Hi"]),
        Message("assistant", ["Wait."], "Hm.", [ToolCall("c", "weather", "{}")]),
        Message("tool", ["Sun"], tool_call_id="c"),
    ]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (None, (["weather", "clock"], "auto", None)),
        ("none", (["weather", "clock"], "none", None)),
        (CLOCK, (["weather", "clock"], "required", "clock")),
        ({"type": "allowed_tools", "mode": "required", "tools": [CLOCK]}, (["clock"], "required", None)),
    ],
)
def test_tool_choice_reaches_the_shared_request(choice, expected):
    toolset = conversation(tools=[WEATHER, CLOCK], tool_choice=choice, parallel_tool_calls=False).toolset
    assert ([tool.name for tool in toolset.tools], toolset.choice, toolset.named) == expected
    assert not toolset.parallel


@pytest.mark.parametrize(("effort", "thinking"), [(None, None), ("none", False), ("low", True)])
def test_effort_sets_the_thinking_switch(effort, thinking):
    result = conversation(reasoning={"effort": effort})
    assert (result.reasoning_effort, result.thinking) == (effort, thinking)


def test_text_format_becomes_a_grammar():
    form = {"type": "json_schema", "name": "City", "schema": WEATHER["parameters"]}
    assert json.loads(parsed(text={"format": form}).request.grammar.source) == WEATHER["parameters"]
    assert parsed(text={"format": {"type": "json_object"}}).request.grammar.kind == "json_object"
    assert parsed(text={"format": {"type": "text"}}).request.grammar is None


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"input": [7]}, "input[0]"),
        ({"input": [{"content": "Hi"}]}, "input[0].role"),
        ({"background": True, "store": False}, "store"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
        ({"tools": [{"type": "file_search"}]}, "tools[0].type"),
        ({"tools": [{"type": "function", "function": {"name": "clock"}}]}, "tools[0].name"),
        ({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "tools[0].environment"),
        ({"tools": [CLOCK], "tool_choice": {"type": "shell"}}, "tool_choice.type"),
        ({"truncation": "middle"}, "truncation"),
        ({"tools": [CLOCK, CLOCK]}, "tools[1].name"),
        ({"tools": [WEATHER], "tool_choice": CLOCK}, "tool_choice.name"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice"),
        ({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "tool_choice.type"),
    ],
)
def test_bad_request_is_refused_with_its_field(body, field):
    with pytest.raises(ApiError) as caught:
        parsed(**body)
    assert (caught.value.status, caught.value.field) == (400, field)


def test_a_response_names_the_sampling_in_force():
    model = Model(small_card(generation_defaults={"temperature": 0.5, "top_p": 0.25}))
    body = {"model": "m", "input": "Hi", "top_p": 0.75, "presence_penalty": 1.5, "max_tool_calls": 3}
    response = respond(ROUTES[0], model, body, [])
    names = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "max_tool_calls")
    assert [response[name] for name in names] == [0.5, 0.75, 1.5, 0, 3]


def test_keep_alive_and_failure_carry_the_output_so_far():
    call = parsed(stream=True)
    encoder = call.encoder(SimpleNamespace(request=call.request, job=lambda choice: None))
    data = encoder.begin() + encoder.event(Text(0, "Hel", [1], None)) + encoder.keep_alive()
    *_, alive, error, failed = events_of((data + encoder.error(unavailable("Gone", "no_worker"))).decode())
    assert alive["type"] == "response.in_progress"
    assert (error["type"], error["message"], error["error"]["code"]) == ("error", "Gone", "no_worker")
    assert (failed["type"], failed["response"]["error"]["message"]) == ("response.failed", "Gone")
    for event, status in ((alive, "in_progress"), (failed, "incomplete")):
        (item,) = event["response"]["output"]
        assert (item["status"], item["content"][0]["text"]) == (status, "Hel")
