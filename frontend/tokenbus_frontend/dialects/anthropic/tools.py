"""Tool definitions and `tool_choice`."""

from typing import Literal

import msgspec

from tokenbus_frontend.dialects.anthropic import built_in_tools
from tokenbus_frontend.dialects.anthropic.blocks import required
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Tool, Toolset
from tokenbus_frontend.request.errors import ApiError, invalid, unsupported
from tokenbus_frontend.request.validation import MAX_TOOLS

MEMBER_SEPARATOR = "__"
# The server would have to run these. Clients add them unasked, and a model can do without.
_LEFT_OUT = ("web_search_", "web_fetch_", "advisor_")
# It would find nothing new: deferred tools are in the prompt too.
_TOOL_SEARCH = "tool_search_tool_"


class MemberConfig(msgspec.Struct):
    enabled: bool | None = None


class ToolDefinition(msgspec.Struct):
    type: str | None = None
    name: str | None = None
    description: str | None = None
    input_schema: Json | None = None
    input_examples: list[Json] | None = None
    strict: bool | None = None
    allowed_callers: list[str] | None = None
    eager_input_streaming: bool | None = None
    # Each of these is for one of Anthropic's own types.
    display_width_px: int | None = None
    display_height_px: int | None = None
    enable_zoom: bool | None = None
    max_wait_seconds: int | None = None
    configs: dict[str, MemberConfig | None] | None = None

    @property
    def toolset(self) -> str | None:
        family, is_toolset, _ = (self.type or "").partition("_toolset_")
        return family if is_toolset and family in built_in_tools.TOOLSETS else None


class ToolChoice(msgspec.Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


def parse_toolset(definitions: list[ToolDefinition] | None, choice: ToolChoice | None) -> Toolset | None:
    choice = choice or ToolChoice("auto")
    tools = _tools(definitions or [], choice)
    parallel = not choice.disable_parallel_tool_use
    if choice.type == "auto" or choice.type == "none":
        return Toolset(tools, choice.type, parallel=parallel) if tools else None
    named = required(choice.name, "tool_choice.name") if choice.type == "tool" else None
    return Toolset(tools, "required", named, parallel)


def _tools(definitions: list[ToolDefinition], choice: ToolChoice) -> list[Tool]:
    tools: list[Tool] = []
    left_out: list[tuple[ToolDefinition, str]] = []
    for index, definition in enumerate(definitions):
        kind, path = definition.type or "custom", f"tools[{index}]"
        if len(tools) > MAX_TOOLS:
            raise invalid("tools", f"may have at most {MAX_TOOLS} entries, a toolset's members included")
        if kind.startswith(_LEFT_OUT):
            left_out.append((definition, path))
        elif toolset := definition.toolset:
            tools += _members(toolset, definition.configs or {}, path)
        elif not kind.startswith(_TOOL_SEARCH):
            tools.append(_tool(definition, path))
    for definition, path in left_out:
        # Such a request is for that tool's result, which the model would make up.
        if choice.type != "none" and (
            not tools or (choice.type == "tool" and choice.name == definition.name)
        ):
            raise _not_run(definition, path)
    return tools


def _members(toolset: str, configs: dict[str, MemberConfig | None], path: str) -> list[Tool]:
    members = built_in_tools.TOOLSETS[toolset]
    chosen = {name: each.enabled for name, each in configs.items() if each and each.enabled is not None}
    if unknown := [name for name, is_enabled in chosen.items() if is_enabled and name not in members]:
        raise unsupported(f"{path}.configs", f"enables {unknown[0][:50]!r}, which is not a known member")
    return [
        Tool(f"{toolset}{MEMBER_SEPARATOR}{name}", *member)
        for name, member in members.items()
        if chosen.get(name, name not in built_in_tools.OFF_BY_DEFAULT)
    ]


def _tool(definition: ToolDefinition, path: str) -> Tool:
    description, schema = _described(definition, path)
    if definition.allowed_callers and "direct" not in definition.allowed_callers:
        raise unsupported(f"{path}.allowed_callers", 'must include "direct": there is no code execution')
    name = required(definition.name, f"{path}.name")
    if schema is None:
        raise invalid(f"{path}.input_schema", "is required")
    if definition.input_examples:
        examples = msgspec.json.encode(definition.input_examples).decode()
        description = f"{description or ''}\nExample inputs: {examples}".lstrip()
    return Tool(name, description, schema, bool(definition.strict))


def _described(definition: ToolDefinition, path: str) -> tuple[str | None, Json | None]:
    if definition.type is None or definition.type == "custom":
        return definition.description, definition.input_schema
    kind, _, version = definition.type.rpartition("_")
    if kind == "bash":
        return built_in_tools.bash()
    if kind == "text_editor":
        return built_in_tools.text_editor(version)
    if kind == "memory":
        return built_in_tools.memory()
    if kind == "wait":
        return built_in_tools.wait(definition.max_wait_seconds)
    if kind != "computer":
        raise _not_run(definition, path)
    width, height = definition.display_width_px, definition.display_height_px
    if width is None or height is None:
        raise invalid(f"{path}.display_{'width' if width is None else 'height'}_px", "is required")
    return built_in_tools.computer(version, width, height, bool(definition.enable_zoom))


def _not_run(definition: ToolDefinition, path: str) -> ApiError:
    problem = f"is {str(definition.type)[:50]!r}, but only tools that the client runs are supported"
    return unsupported(f"{path}.type", problem)
