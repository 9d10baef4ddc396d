"""Tool definitions and `tool_choice`."""

from typing import Literal

import msgspec

from tokenbus_frontend.dialects.anthropic.blocks import required
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Tool, Toolset
from tokenbus_frontend.request.errors import invalid, unsupported


class ToolDefinition(msgspec.Struct):
    type: str | None = None
    name: str | None = None
    description: str | None = None
    input_schema: Json | None = None
    input_examples: list[Json] | None = None
    strict: bool | None = None
    allowed_callers: list[str] | None = None
    eager_input_streaming: bool | None = None


class ToolChoice(msgspec.Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


def parse_toolset(definitions: list[ToolDefinition] | None, choice: ToolChoice | None) -> Toolset | None:
    tools = [_tool(definition, f"tools[{index}]") for index, definition in enumerate(definitions or ())]
    choice = choice or ToolChoice("auto")
    parallel = not choice.disable_parallel_tool_use
    if choice.type == "auto" or choice.type == "none":
        return Toolset(tools, choice.type, parallel=parallel) if tools else None
    named = required(choice.name, "tool_choice.name") if choice.type == "tool" else None
    return Toolset(tools, "required", named, parallel)


def _tool(definition: ToolDefinition, path: str) -> Tool:
    if definition.type is not None and definition.type != "custom":
        problem = f"is {definition.type[:50]!r}, but only tools that you define and run are supported"
        raise unsupported(f"{path}.type", problem)
    if definition.allowed_callers and "direct" not in definition.allowed_callers:
        raise unsupported(f"{path}.allowed_callers", 'must include "direct": there is no code execution')
    name = required(definition.name, f"{path}.name")
    if definition.input_schema is None:
        raise invalid(f"{path}.input_schema", "is required")
    description = definition.description
    if definition.input_examples:
        examples = msgspec.json.encode(definition.input_examples).decode()
        description = f"{description or ''}\nExample inputs: {examples}".lstrip()
    return Tool(name, description, definition.input_schema, bool(definition.strict))
