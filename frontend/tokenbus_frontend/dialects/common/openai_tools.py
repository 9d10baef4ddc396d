"""Tools in OpenAI's chat shape, which Ollama and Cohere use too, and OpenAI's `tool_choice`."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from tokenbus_frontend.dialects.common.custom_tools import custom_parameters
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


class InputGrammar(msgspec.Struct):
    syntax: Literal["lark", "regex"]
    definition: str


class InputFormat(msgspec.Struct):
    type: Literal["text", "grammar"]
    grammar: InputGrammar | None = None


class CustomDefinition(msgspec.Struct):
    name: str
    description: str | None = None
    format: InputFormat | None = None

    def tool(self) -> Tool:
        grammar = self.format.grammar if self.format else None
        rules = (grammar.syntax, grammar.definition) if grammar else (None, None)
        return Tool(self.name, self.description, custom_parameters(*rules))


class ChatTool(FunctionTool, kw_only=True):
    """Only OpenAI has custom tools."""

    custom: CustomDefinition | None = None


class AllowedTools(msgspec.Struct):
    mode: Literal["auto", "required"]
    tools: list[ChatTool]


class ChosenTools(ChatTool):
    allowed_tools: AllowedTools | None = None


ToolChoice = Literal["auto", "none", "required"] | ChosenTools


class ToolFields(msgspec.Struct, kw_only=True):
    tools: list[ChatTool] | None = None
    tool_choice: ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    # The older form of the first two, in which an answer has one call at most.
    functions: list[FunctionDefinition] | None = None
    function_call: Literal["auto", "none"] | FunctionDefinition | None = None

    def toolset(self) -> Toolset | None:
        call, choice = self.function_call, self.tool_choice
        if not (self.tools or self.functions or call or choice):
            return None
        if isinstance(call, FunctionDefinition):
            if not any(function.name == call.name for function in self.functions or ()):
                raise invalid(
                    "function_call", f"names {call.name[:100]!r}, which is not among the `functions`"
                )
            choice = ChosenTools(function=call)
        elif self.functions:
            choice = call or choice
        if not self.functions:
            return parse_toolset(parse_tools(self.tools), choice, self.parallel_tool_calls)
        if self.tools:
            raise invalid("functions", "cannot be combined with `tools`")
        return parse_toolset(list(map(_function, self.functions)), choice, parallel=False)


def parse_tools(tools: Sequence[FunctionTool] | None, field: str = "tools") -> list[Tool]:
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
    if tool.type == "custom" and isinstance(tool, ChatTool):
        if tool.custom is None:
            raise invalid(f"{path}.custom", "is required")
        return tool.custom.tool()
    if tool.type not in (None, "function"):
        raise unsupported(f"{path}.type", f"is {str(tool.type)[:50]!r}, which is not supported")
    if tool.function is None:
        raise invalid(f"{path}.function", "is required")
    return _function(tool.function)


def _function(function: FunctionDefinition) -> Tool:
    return Tool(function.name, function.description, function.parameters, bool(function.strict))


def _only(allowed: AllowedTools, tools: list[Tool]) -> list[Tool]:
    field = "tool_choice.allowed_tools.tools"
    names = {tool.name for tool in parse_tools(allowed.tools, field)}
    if unknown := names.difference(tool.name for tool in tools):
        raise invalid(field, f"names {min(unknown)[:100]!r}, which is not among the tools")
    return [tool for tool in tools if tool.name in names]
