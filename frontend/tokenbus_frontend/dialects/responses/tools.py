"""Tools. Open models know only a flat list of functions, so the other kinds are turned into those."""

from typing import Literal, NamedTuple

import msgspec

from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Tool, Toolset
from tokenbus_frontend.request.errors import invalid, unsupported

# A custom tool takes free text. The model sees a function with this one argument.
CUSTOM_ARGUMENT = "input"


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


class ToolChoice(msgspec.Struct, omit_defaults=True):
    type: str
    name: str | None = None
    namespace: str | None = None
    mode: Literal["auto", "required"] | None = None
    tools: "list[ToolChoice] | None" = None


Choice = Literal["auto", "none", "required"] | ToolChoice


class Target(NamedTuple):
    """A tool as the client knows it."""

    name: str
    namespace: str | None = None
    is_custom: bool = False


def flat_name(namespace: str | None, name: str) -> str:
    return f"{namespace.rstrip('_')}__{name}" if namespace else name


class Tools:
    def __init__(self, given: list[ToolFields]) -> None:
        # What the response lists as its `tools`.
        self.offered: list[Json] = []
        self._targets: dict[str, Target] = {}
        self._functions: list[Tool] = []
        for index, tool in enumerate(given):
            # Codex sends this unasked. A model may always do without a tool, so it is only left out.
            if tool.type.startswith("web_search"):
                continue
            if tool.type == "namespace":
                self._add_namespace(tool, f"tools[{index}]")
            else:
                self._add(tool, f"tools[{index}]")
            self.offered.append(_listed(tool))

    def target(self, called: str) -> Target:
        return self._targets.get(called) or Target(called)

    def toolset(self, choice: Choice, parallel: bool) -> Toolset | None:
        if isinstance(choice, str):
            if not self._functions and choice == "required":
                raise invalid("tool_choice", "is required, but `tools` has no function or custom tool")
            return Toolset(self._functions, choice, None, parallel) if self._functions else None
        if choice.type != "allowed_tools":
            return Toolset(self._functions, "required", self._chosen(choice, "tool_choice"), parallel)
        if not choice.tools:
            raise invalid("tool_choice.tools", "must not be empty")
        names = {self._chosen(each, f"tool_choice.tools[{at}]") for at, each in enumerate(choice.tools)}
        allowed = [function for function in self._functions if function.name in names]
        return Toolset(allowed, choice.mode or "auto", None, parallel)

    def _chosen(self, choice: ToolChoice, path: str) -> str:
        if choice.type not in ("function", "custom"):
            raise unsupported(f"{path}.type", f"is {choice.type[:50]!r}, which is not supported")
        if not choice.name:
            raise invalid(f"{path}.name", "is required")
        if (name := flat_name(choice.namespace, choice.name)) in self._targets:
            return name
        namesakes = [flat for flat, target in self._targets.items() if target.name == name]
        if len(namesakes) != 1:
            raise invalid(f"{path}.name", f"is {name[:100]!r}, which does not name one of `tools`")
        return namesakes[0]

    def _add_namespace(self, group: ToolFields, path: str) -> None:
        if not group.name:
            raise invalid(f"{path}.name", "is required")
        for index, tool in enumerate(group.tools or ()):
            function = self._add(tool, f"{path}.tools[{index}]", group.name)
            # Only once, since it can be long.
            if index == 0:
                function.description = _paragraphs(group.description, function.description)

    def _add(self, tool: ToolFields, path: str, namespace: str | None = None) -> Tool:
        if tool.type not in ("function", "custom"):
            problem = f"is {tool.type[:50]!r}, but only function, custom and namespace tools are supported"
            raise unsupported(f"{path}.type", problem)
        if not tool.name:
            raise invalid(f"{path}.name", "is required")
        if (name := flat_name(namespace, tool.name)) in self._targets:
            raise invalid(f"{path}.name", f"repeats {name[:100]!r}")
        self._targets[name] = Target(tool.name, namespace, tool.type == "custom")
        if tool.type == "custom":
            function = Tool(name, tool.description, _custom_parameters(tool.format))
        else:
            function = Tool(name, tool.description, tool.parameters, bool(tool.strict))
        self._functions.append(function)
        return function


def custom_input(arguments: str) -> str:
    """If the model did not keep to the one argument, the tool gets all that it wrote."""
    try:
        parsed = msgspec.json.decode(arguments, type=dict[str, str])
    except msgspec.DecodeError:
        return arguments
    return next(iter(parsed.values())) if len(parsed) == 1 else arguments


def _custom_parameters(form: CustomFormat | None) -> Json:
    description = "The tool's whole input, as plain text."
    if form is not None and form.definition:
        description += f" It must match this {form.syntax or 'lark'} grammar:\n{form.definition}"
    properties = {CUSTOM_ARGUMENT: {"type": "string", "description": description}}
    return {"type": "object", "properties": properties, "required": [CUSTOM_ARGUMENT]}


def _listed(tool: ToolFields) -> Json:
    defaults: dict[str, Json] = {
        "function": {"description": None, "parameters": None, "strict": False},
        "namespace": {"description": "", "tools": []},
    }
    return {**defaults.get(tool.type, {}), **msgspec.to_builtins(tool)}


def _paragraphs(*texts: str | None) -> str | None:
    return "\n\n".join(filter(None, texts)) or None
