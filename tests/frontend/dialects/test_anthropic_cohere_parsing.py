"""What Anthropic's and Cohere's bodies mean, with OpenAI's chat as the yardstick."""

import json

import pytest
from jiter import from_json

from tests.support.tool_model import WEATHER_SCHEMA
from tokenbus_frontend.dialects.anthropic import cut_json
from tokenbus_frontend.dialects.anthropic.errors import error_body
from tokenbus_frontend.dialects.anthropic.messages import parse_messages as parse_anthropic
from tokenbus_frontend.dialects.cohere.chat import parse_chat as parse_cohere
from tokenbus_frontend.dialects.openai.chat import parse_chat as parse_openai
from tokenbus_frontend.prompt.messages import TemplateNeeds, normalise
from tokenbus_frontend.prompt.repair.media import readable
from tokenbus_frontend.request import Sampling
from tokenbus_frontend.request.errors import ApiError

WEATHER = {"name": "weather", "input_schema": WEATHER_SCHEMA}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER_SCHEMA}}]
CALLS = [{"id": "c", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}]
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}


def turn(role, content, **fields):
    return {"role": role, "content": content, **fields}


def text(text):
    return {"type": "text", "text": text}


def result(content, **fields):
    return {"type": "tool_result", "tool_use_id": "c", "content": content, **fields}


HI = turn("user", "Hi")


def meaning(parse, body):
    """All that the chat template and the grammar are made from."""
    request = parse({"messages": [HI], **body}).request
    (conversation,) = request.prompts
    conversation.messages = normalise(readable(conversation.messages, 1, set()), TemplateNeeds())
    return conversation, request.grammar


def test_a_tool_conversation_means_the_same_in_all_three():
    system, answer = turn("system", "Be brief"), turn("tool", "Sunny", tool_call_id="c")
    said = turn("assistant", "So", reasoning_content="Hm", tool_calls=CALLS)
    expected = meaning(parse_openai, {"messages": [system, HI, said, answer, HI], "tools": TOOLS})
    planned = turn("assistant", [text("So")], tool_plan="Hm", tool_calls=CALLS)
    assert meaning(parse_cohere, {"messages": [system, HI, planned, answer, HI], "tools": TOOLS}) == expected
    thinking = {"type": "thinking", "thinking": "Hm", "signature": "other"}
    use = {"type": "tool_use", "id": "c", "name": "weather", "input": {"city": "Oslo"}}
    turns = [HI, turn("assistant", [thinking, text("So"), use]), turn("user", [result("Sunny"), text("Hi")])]
    assert meaning(parse_anthropic, {"system": "Be brief", "messages": turns, "tools": [WEATHER]}) == expected


PREFILL = [HI, turn("assistant", "Well")]
SCHEMA_FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"schema": WEATHER_SCHEMA}}}
DOCUMENT = {"type": "document", "title": "Title", "source": {"type": "text", "data": "Body"}}
PASSING = turn("system", "Now", clear_at="next_user_message")


@pytest.mark.parametrize(
    ("ours", "openai"),
    [
        ({"messages": PREFILL}, {"messages": PREFILL, "continue_final_message": True}),
        ({"messages": [HI, turn("assistant", "")]}, {}),
        ({"messages": [HI, HI]}, {"messages": [turn("user", [text("Hi"), text("Hi")])]}),
        ({"messages": [HI, turn("system", [text("Now")])]}, {"messages": [HI, turn("system", "Now")]}),
        ({"messages": [PASSING, HI, PASSING]}, {"messages": [HI, turn("system", "Now")]}),
        ({"system": [text("x-anthropic-billing-header: cch=1;")], "context_management": {"edits": []}}, {}),
        ({"messages": [turn("user", [DOCUMENT])]}, {"messages": [turn("user", "Title\nBody")]}),
        (
            {"messages": [turn("user", [result([text("No")], is_error=True)])]},
            {"messages": [turn("tool", "Error: No", tool_call_id="c")]},
        ),
        ({"output_config": {"format": {"type": "json_schema", "schema": WEATHER_SCHEMA}}}, SCHEMA_FORMAT),
        (
            {"tools": [WEATHER], "tool_choice": {"type": "any", "disable_parallel_tool_use": True}},
            {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False},
        ),
        (
            {"tools": [WEATHER], "tool_choice": {"type": "tool", "name": "weather"}},
            {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "weather"}}},
        ),
        ({"tools": [WEATHER], "tool_choice": {"type": "none"}}, {"tools": TOOLS, "tool_choice": "none"}),
    ],
)
def test_anthropic_means_what_openai_does(ours, openai):
    assert meaning(parse_anthropic, ours) == meaning(parse_openai, openai)


@pytest.mark.parametrize(
    ("ours", "openai"),
    [
        ({"response_format": {"type": "json_object", "json_schema": WEATHER_SCHEMA}}, SCHEMA_FORMAT),
        ({"response_format": {"type": "json_object"}}, {"response_format": {"type": "json_object"}}),
        ({"tools": TOOLS, "tool_choice": "REQUIRED"}, {"tools": TOOLS, "tool_choice": "required"}),
        ({"tools": TOOLS, "tool_choice": "NONE"}, {"tools": TOOLS, "tool_choice": "none"}),
        ({"tools": [], "documents": None, "citation_options": {"mode": "OFF"}}, {}),
    ],
)
def test_cohere_means_what_openai_does(ours, openai):
    assert meaning(parse_cohere, ours) == meaning(parse_openai, openai)


@pytest.mark.parametrize("parse", [parse_anthropic, parse_cohere])
def test_the_thinking_switch_is_passed_on_only_if_given(parse):
    bodies = [{}, {"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}]
    assert [meaning(parse, body)[0].thinking for body in bodies] == [None, True, False]


def test_the_latest_effort_counts():
    body = {"output_config": {"effort": "low"}}
    assert meaning(parse_anthropic, body)[0].reasoning_effort == "low"
    body["messages"] = [HI, {"role": "system", "output_config": {"effort": "high"}}]
    assert meaning(parse_anthropic, body)[0].reasoning_effort == "high"


def test_coheres_sampling_fields_keep_their_zeros():
    same = {"temperature": 0, "seed": 0, "frequency_penalty": 0.1, "presence_penalty": 0.2}
    sampling = parse_cohere({"messages": [HI], "p": 0.5, "k": 0, **same}).request.sampling
    assert sampling == Sampling(top_p=0.5, top_k=0, **same)


@pytest.mark.parametrize(
    ("parse", "body", "field"),
    [
        (parse_anthropic, {"messages": [turn("user", [IMAGE])]}, "messages[0].content[0].source.data"),
        (
            parse_anthropic,
            {"messages": [turn("user", [{"type": "document", "source": {"type": "file", "file_id": "f"}}])]},
            "messages[0].content[0].source.type",
        ),
        (parse_anthropic, {"messages": [{"role": "user"}]}, "messages[0].content"),
        (parse_anthropic, {"tools": [{"type": "web_search_20250305", "name": "search"}]}, "tools[0].type"),
        (parse_anthropic, {"tools": [{"name": "weather"}]}, "tools[0].input_schema"),
        (parse_anthropic, {"tool_choice": {"type": "tool"}}, "tool_choice.name"),
        (parse_anthropic, {"mcp_servers": [{"name": "files"}]}, "mcp_servers"),
        (parse_cohere, {"messages": [turn("user", [{"type": "video"}])]}, "messages[0].content[0].type"),
        (parse_cohere, {"citation_options": {"mode": "ACCURATE"}}, "citation_options.mode"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(parse, body, field):
    with pytest.raises(ApiError) as raised:
        meaning(parse, body)
    assert (raised.value.status, raised.value.field) == (400, field)


def test_anthropics_error_type_follows_the_status():
    kinds = [error_body(ApiError(status, ""))["error"]["type"] for status in (401, 413, 429, 500)]
    assert kinds == ["authentication_error", "request_too_large", "rate_limit_error", "api_error"]


def test_arguments_cut_anywhere_read_as_the_anthropic_sdk_reads_them():
    whole = json.dumps(
        {"a": 'x\\"y: [é', "b": [12, {"c": None, "d": []}, "]"], "e": {"f": True}, "g": -1.5e-9}
    )
    assert cut_json.closed("") == "{}"
    for length in range(1, len(whole) + 1):
        prefix = whole[:length]
        assert json.loads(cut_json.closed(prefix)) == from_json(prefix.encode(), partial_mode=True), prefix


def test_a_compaction_block_takes_the_place_of_what_came_before_unless_it_failed():
    def said(content):
        turns = [HI, turn("assistant", [{"type": "compaction", "content": content}]), turn("user", "Go on")]
        conversation, _ = meaning(parse_anthropic, {"system": "Be brief", "messages": turns})
        return [each["content"] for each in conversation.messages]

    assert said("We met") == ["Be brief", "We met\nGo on"]
    assert said(None) == ["Be brief", f"{HI['content']}\nGo on"]


def test_a_call_of_a_toolsets_member_is_replayed_under_the_name_that_the_model_knows():
    use = {"type": "tool_use", "id": "1", "name": "click", "toolset_name": "browser", "input": {}}
    conversation, _ = meaning(parse_anthropic, {"messages": [HI, turn("assistant", [use]), HI]})
    assert conversation.messages[1]["tool_calls"][0]["function"]["name"] == "browser__click"
