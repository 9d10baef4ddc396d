"""Tools. Open models know only a flat list of functions, so the other kinds are turned into those."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from tokenbus_frontend.dialects.common.custom_tools import CUSTOM_ARGUMENT as CUSTOM_ARGUMENT
from tokenbus_frontend.dialects.common.custom_tools import custom_input as custom_input  # Released here.
from tokenbus_frontend.dialects.common.custom_tools import custom_parameters
from tokenbus_frontend.dialects.responses.built_ins import BUILT_INS, BuiltIn
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Conversation, Message, Tool, Toolset
from tokenbus_frontend.request.errors import ApiError, invalid, unsupported
from tokenbus_frontend.request.validation import MAX_TOOLS, validate_conversation


class CustomFormat(msgspec.Struct, omit_defaults=True):
    type: Literal["text", "grammar"]
    syntax: Literal["lark", "regex"] | None = None
    definition: str | None = None


class ToolFields(msgspec.Struct, omit_defaults=True):
    type: str
    name: str | None = None
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    format: CustomFormat | None = None
    tools: "list[ToolFields] | None" = None
    defer_loading: bool | None = None
    execution: Literal["server", "client"] | None = None
    environment: str | Json | None = None
    display_width: int | None = None
    display_height: int | None = None


class ToolChoice(msgspec.Struct, omit_defaults=True):
    type: str
    name: str | None = None
    namespace: str | None = None
    mode: Literal["auto", "none", "required"] | None = None
    tools: "list[ToolChoice] | None" = None


Choice = Literal["auto", "none", "required"] | ToolChoice


class Target(NamedTuple):
    """A tool as the client knows it."""

    name: str
    namespace: str | None = None
    is_custom: bool = False
    built_in: BuiltIn | None = None


def flat_name(namespace: str | None, name: str) -> str:
    return f"{namespace.rstrip('_')}__{name}" if namespace else name


class Tools:
    def __init__(self, given: list[ToolFields]) -> None:
        # What the response lists as its `tools`.
        self.offered: list[Json] = []
        self._targets: dict[str, Target] = {}
        self._functions: list[Tool] = []
        # Set by an `allowed_tools` choice.
        self._allowed: set[str] | None = None
        for index, tool in enumerate(given):
            if not _is_left_out(tool):
                for function, target, path in _functions(tool, f"tools[{index}]"):
                    if function.name in self._targets:
                        raise invalid(f"{path}.name", f"repeats {function.name[:100]!r}")
                    self._add(function, target)
                self.offered.append(_listed(tool))

    def add_from(self, items: list[Json]) -> None:
        """The tools that items bring. Those are history, so one that cannot be offered is passed over."""
        for item in items:
            brought = (
                item.get("tools") if item["type"] in ("additional_tools", "tool_search_output") else None
            )
            for tool in brought if isinstance(brought, list) else ():
                with suppress(ApiError, msgspec.ValidationError):
                    self._add_if_new(msgspec.convert(tool, ToolFields))

    def target(self, called: str) -> Target:
        return self._targets.get(called) or Target(called)

    def allows(self, called: str) -> bool:
        return self._allowed is None or called in self._allowed

    def toolset(self, choice: Choice, parallel: bool) -> Toolset | None:
        if isinstance(choice, str):
            if not self._functions and choice == "required":
                raise invalid("tool_choice", "is required, but `tools` has none that the client runs")
            return Toolset(self._functions, choice, None, parallel) if self._functions else None
        if choice.type != "allowed_tools":
            return Toolset(self._functions, "required", self._chosen(choice, "tool_choice"), parallel)
        if not choice.tools:
            raise invalid("tool_choice.tools", "must not be empty")
        namespaces = {each.name for each in choice.tools if each.type == "namespace" and each.name}
        self._allowed = {name for name, target in self._targets.items() if target.namespace in namespaces}
        for at, each in enumerate(choice.tools):
            if each.type != "namespace" and not each.type.startswith("web_search"):
                self._allowed.add(self._chosen(each, f"tool_choice.tools[{at}]"))
        allowed = [function for function in self._functions if function.name in self._allowed]
        return Toolset(allowed, choice.mode or "auto", None, parallel)

    def _chosen(self, choice: ToolChoice, path: str) -> str:
        if built_in := BUILT_INS.get("computer" if choice.type == "computer_use" else choice.type):
            if self.target(built_in.name).built_in is None:
                raise invalid(f"{path}.type", f"is {choice.type!r}, which is not one of `tools`")
            return built_in.name
        if choice.type not in ("function", "custom"):
            raise _not_client_run(choice.type, path)
        if not choice.name:
            raise invalid(f"{path}.name", "is required")
        if (name := flat_name(choice.namespace, choice.name)) in self._targets:
            return name
        namesakes = [flat for flat, target in self._targets.items() if target.name == name]
        if len(namesakes) != 1:
            raise invalid(f"{path}.name", f"is {name[:100]!r}, which does not name one of `tools`")
        return namesakes[0]

    def _add_if_new(self, tool: ToolFields) -> None:
        for function, target, _ in () if _is_left_out(tool) else _functions(tool, "tools"):
            if function.name not in self._targets and len(self._functions) < MAX_TOOLS:
                validate_conversation(Conversation([Message("user")], toolset=Toolset([function])))
                self._add(function, target)

    def _add(self, function: Tool, target: Target) -> None:
        self._targets[function.name] = target
        self._functions.append(function)


def _is_left_out(tool: ToolFields) -> bool:
    """Codex sends a web search unasked. A hosted tool search has nothing to find: no tool is held back."""
    return tool.type.startswith("web_search") or (tool.type == "tool_search" and tool.execution != "client")


def _functions(tool: ToolFields, path: str) -> Iterator[tuple[Tool, Target, str]]:
    if built_in := BUILT_INS.get(tool.type):
        yield _built_in_function(tool, built_in, path), Target(built_in.name, built_in=built_in), path
    elif tool.type != "namespace":
        yield _function(tool, path)
    elif not tool.name:
        raise invalid(f"{path}.name", "is required")
    else:
        for index, member in enumerate(tool.tools or ()):
            function, target, place = _function(member, f"{path}.tools[{index}]", tool.name)
            # Only once, since it can be long.
            if index == 0:
                function.description = _paragraphs(tool.description, function.description)
            yield function, target, place


def _function(tool: ToolFields, path: str, namespace: str | None = None) -> tuple[Tool, Target, str]:
    if tool.type not in ("function", "custom"):
        raise _not_client_run(tool.type, path)
    if not tool.name:
        raise invalid(f"{path}.name", "is required")
    is_custom = tool.type == "custom"
    form = tool.format or CustomFormat("text")
    parameters = custom_parameters(form.syntax, form.definition) if is_custom else tool.parameters
    function = Tool(flat_name(namespace, tool.name), tool.description, parameters)
    function.strict = bool(tool.strict) and not is_custom
    return function, Target(tool.name, namespace, is_custom), path


def _built_in_function(tool: ToolFields, built_in: BuiltIn, path: str) -> Tool:
    setting: Json = {}
    if isinstance(tool.environment, dict):
        if tool.environment.get("type") != "local":
            raise unsupported(f"{path}.environment", "must be local: this server runs no containers")
        if skills := tool.environment.get("skills"):
            setting["skills"] = skills
    elif tool.environment:
        setting = {"system": tool.environment, "width": tool.display_width, "height": tool.display_height}
    told = f"Its environment: {msgspec.json.encode(setting).decode()}" if setting else None
    description = _paragraphs(tool.description or built_in.description, told)
    return Tool(built_in.name, description, tool.parameters or built_in.parameters)


def _not_client_run(kind: str, path: str) -> ApiError:
    return unsupported(f"{path}.type", f"is {kind[:50]!r}, which is not supported: this server runs no tools")


def _listed(tool: ToolFields) -> Json:
    defaults: dict[str, Json] = {
        "function": {"description": None, "parameters": None, "strict": False},
        "namespace": {"description": "", "tools": []},
    }
    return {**defaults.get(tool.type, {}), **msgspec.to_builtins(tool)}


def _paragraphs(*texts: str | None) -> str | None:
    return "\n\n".join(filter(None, texts)) or None
