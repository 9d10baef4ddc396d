import pytest

from tokenbus_frontend.dialects.openai.chat import parse_chat
from tokenbus_frontend.request import Tool, Toolset
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.validation import MAX_TOOLS, validate


def function(name, **members):
    return {"type": "function", "function": {"name": name, **members}}


def allowed(mode, *names):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": list(map(function, names))}}


def toolset_of(**fields):
    body = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "tools": [*map(function, "fg")]}
    request = parse_chat(body | fields).request
    validate(request)
    return request.prompts[0].toolset


BOTH = [Tool("f"), Tool("g")]
OLDER = {"tools": None, "functions": [{"name": "f"}, {"name": "g"}]}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tool_choice": None, "parallel_tool_calls": None}, Toolset(BOTH)),
        ({"tool_choice": "none"}, Toolset(BOTH, "none")),
        ({"tool_choice": "required", "parallel_tool_calls": False}, Toolset(BOTH, "required", None, False)),
        ({"tool_choice": function("g")}, Toolset(BOTH, "required", "g")),
        ({"tool_choice": allowed("auto", "g")}, Toolset(BOTH[1:])),
        ({"tool_choice": allowed("required", "g", "f")}, Toolset(BOTH, "required")),
        (OLDER, Toolset(BOTH, parallel=False)),
        ({**OLDER, "function_call": "none"}, Toolset(BOTH, "none", None, False)),
        ({**OLDER, "function_call": {"name": "g"}}, Toolset(BOTH, "required", "g", False)),
        ({"tools": [], "tool_choice": "auto"}, None),
        (
            {"tools": [function("a.b/c d", description="D", strict=True)]},
            Toolset([Tool("a.b/c d", "D", None, True)]),
        ),
    ],
)
def test_tools_and_the_choice_among_them_reach_the_request(fields, expected):
    assert toolset_of(**fields) == expected


@pytest.mark.parametrize(
    ("fields", "field", "reason"),
    [
        ({"tools": [{"type": "retrieval"}]}, "tools[0].type", "not supported"),
        ({"tools": [{"type": "custom", "name": "f"}]}, "tools[0].custom", "required"),
        ({"functions": [{"name": "h"}]}, "functions", "combined"),
        ({"function_call": {"name": "f"}}, "function_call", "not among"),
        ({"tools": [{"type": "function", "name": "f"}]}, "tools[0].function", "required"),
        ({"tools": [{"function": {}}]}, "tools[0].function.name", "required"),
        ({"tools": [function("f", parameters="{}")]}, "tools[0].function.parameters", "object"),
        ({"tools": [function("f")] * 2}, "tools", "used twice"),
        ({"tools": [function(f"f{number}") for number in range(MAX_TOOLS + 1)]}, "tools", "at most"),
        *[({"tools": [function(name)]}, "tools", "its name") for name in ("", " f", "f\ng", "f" * 257)],
        ({"tools": [function("f", parameters={"type": "array"})]}, "tools", 'type "object"'),
        ({"tools": [function("f", parameters={"properties": ["a"]})]}, "tools", "`properties`"),
        ({"tools": [function("f", parameters={"required": [{}]})]}, "tools", "`required`"),
        ({"tools": None, "tool_choice": "required"}, "tool_choice", "no `tools`"),
        ({"tool_choice": "any"}, "tool_choice", "'any'"),
        ({"tool_choice": function("h")}, "tool_choice", "'h', which is not among"),
        ({"tool_choice": {"type": "function"}}, "tool_choice.function", "required"),
        ({"tool_choice": {"type": "allowed_tools"}}, "tool_choice.allowed_tools", "required"),
        ({"tool_choice": allowed("auto", "h")}, "tool_choice.allowed_tools.tools", "not among"),
    ],
)
def test_bad_tools_get_a_400_that_names_the_field(fields, field, reason):
    with pytest.raises(ApiError, match=reason) as caught:
        toolset_of(**fields)
    assert (caught.value.status, caught.value.field) == (400, field)


def test_a_custom_tool_is_a_function_of_one_text_and_can_be_chosen():
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "a+"}}
    custom = {"type": "custom", "custom": {"name": "c", "format": grammar}}
    only = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [custom]}}
    assert toolset_of(tools=[function("f"), custom], tool_choice=custom).named == "c"
    [tool] = toolset_of(tools=[function("f"), custom], tool_choice=only).tools
    assert tool.parameters["required"] == ["input"]
    assert tool.parameters["properties"]["input"]["description"].endswith("regex grammar:\na+")
