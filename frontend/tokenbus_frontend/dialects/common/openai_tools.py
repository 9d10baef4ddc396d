"""Tools in OpenAI's chat shape, which Ollama and Cohere use too, and OpenAI's `tool_choice`."""

from typing import Literal

import msgspec

from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Tool, Toolset
from tokenbus_frontend.request.errors import invalid, unsupported


class FunctionDefinition(msgspec.Struct):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class FunctionTool(msgspec.Struct):
    """An entry of `tools`."""

    type: str | None = None
    function: FunctionDefinition | None = None


class AllowedTools(msgspec.Struct):
    mode: Literal["auto", "required"]
    tools: list[FunctionTool]


class ChosenTools(FunctionTool):
    allowed_tools: AllowedTools | None = None


ToolChoice = Literal["auto", "none", "required"] | ChosenTools


def parse_tools(tools: list[FunctionTool] | None, field: str = "tools") -> list[Tool]:
    return [_tool(tool, f"{field}[{index}]") for index, tool in enumerate(tools or ())]


def parse_toolset(tools: list[Tool], choice: ToolChoice | None, parallel: bool | None) -> Toolset | None:
    toolset = Toolset(tools, parallel=parallel is not False)
    if not isinstance(choice, ChosenTools):
        toolset.choice = choice or "auto"
    elif choice.type != "allowed_tools":
        toolset.choice, toolset.named = "required", _tool(choice, "tool_choice").name
    elif choice.allowed_tools is None:
        raise invalid("tool_choice.allowed_tools", "is required")
    else:
        toolset.choice, toolset.tools = choice.allowed_tools.mode, _only(choice.allowed_tools, tools)
    return toolset if toolset.tools or toolset.choice == "required" else None


def _tool(tool: FunctionTool, path: str) -> Tool:
    if tool.type not in (None, "function"):
        raise unsupported(f"{path}.type", f"is {str(tool.type)[:50]!r}, but only functions are supported")
    if (function := tool.function) is None:
        raise invalid(f"{path}.function", "is required")
    return Tool(function.name, function.description, function.parameters, bool(function.strict))


def _only(allowed: AllowedTools, tools: list[Tool]) -> list[Tool]:
    field = "tool_choice.allowed_tools.tools"
    names = {tool.name for tool in parse_tools(allowed.tools, field)}
    if unknown := names.difference(tool.name for tool in tools):
        raise invalid(field, f"names {min(unknown)[:100]!r}, which is not among the tools")
    return [tool for tool in tools if tool.name in names]
