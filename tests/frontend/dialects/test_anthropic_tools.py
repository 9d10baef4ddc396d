"""Anthropic's own tool types, held against the types of its SDK."""

from typing import get_args, get_type_hints

import pytest
from anthropic.types import beta

from tokenbus_frontend.dialects.anthropic.messages import parse_messages
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.validation import validate

OWN = {"name": "own", "input_schema": {}}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def tools_of(*tools, **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "tools": list(tools), **fields}
    request = parse_messages(body).request
    validate(request)
    toolset = request.prompts[0].toolset
    return {tool.name: tool for tool in toolset.tools} if toolset else {}


def definitions():
    for kind in get_args(beta.BetaToolUnionParam):
        hints = get_type_hints(kind)
        for name in get_args(hints["type"]) if kind is not beta.BetaToolParam else ():
            yield {"type": name, "name": next(iter(get_args(hints.get("name"))), None)}


@pytest.mark.parametrize("definition", list(definitions()), ids=lambda each: each["type"])
def test_every_type_is_offered_unless_the_server_would_have_to_run_it(definition):
    kind, definition = definition["type"], {**definition, "display_width_px": 800, "display_height_px": 600}
    if kind.startswith(("code_execution", "mcp")):
        with pytest.raises(ApiError, match="only tools that the client runs"):
            tools_of(definition, OWN)
    elif kind.startswith(("web_", "advisor", "tool_search")):
        assert list(tools_of(definition, OWN)) == ["own"]
    else:
        tools = tools_of(definition)
        assert all(tool.description for tool in tools.values())
        assert (definition["name"] or kind.partition("_")[0] + "__screenshot") in tools


@pytest.mark.parametrize(
    ("tools", "choice"), [([SEARCH], None), ([SEARCH, OWN], {"type": "tool", "name": "web_search"})]
)
def test_a_request_that_is_for_a_search_is_refused(tools, choice):
    with pytest.raises(ApiError, match="only tools that the client runs"):
        tools_of(*tools, tool_choice=choice)


@pytest.mark.parametrize("family", ["Computer", "Browser"])
def test_a_toolsets_members_take_the_arguments_that_the_sdk_reads(family):
    members = get_type_hints(getattr(beta, f"Beta{family}ToolsetConfigsParam"))
    configs = {name: {"enabled": True} for name in members}
    tools = tools_of({"type": f"{family.lower()}_toolset_20260801", "configs": configs})
    assert len(tools) == len(members)
    for name in members:
        theirs = getattr(beta, f"Beta{family}{name.title().replace('_', '')}Input").model_json_schema()
        ours = tools[f"{family.lower()}__{name}"].parameters
        assert ours["properties"].keys() == theirs["properties"].keys(), name
        assert set(ours["required"]) == set(theirs.get("required", ())), name


def test_a_member_that_is_off_is_not_offered():
    tools = tools_of(
        {"type": "browser_toolset_20260801", "configs": {"zoom": {"enabled": False}, "key": None}}
    )
    assert tools.keys() & {"browser__zoom", "browser__javascript_exec", "browser__key"} == {"browser__key"}


def test_memory_takes_the_commands_that_the_sdk_reads():
    ours = tools_of({"type": "memory_20250818", "name": "memory"})["memory"].parameters["properties"]
    theirs = [each.model_fields for each in get_args(get_args(beta.BetaMemoryTool20250818Command)[0])]
    assert set(ours["command"]["enum"]) == {get_args(each["command"].annotation)[0] for each in theirs}
    assert set(ours) == {name for each in theirs for name in each}
