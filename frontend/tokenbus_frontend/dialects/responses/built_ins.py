"""OpenAI's built-in tools that the client runs. The model sees each as a function."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec
import orjson
from msgspec import UNSET, Meta, UnsetType

from tokenbus_frontend.pipeline.dialect import Json


class _Exec(msgspec.Struct):
    command: Annotated[list[str], Meta(description="The program and its arguments.")]
    working_directory: str | UnsetType = UNSET
    env: dict[str, str] | UnsetType = UNSET
    timeout_ms: int | UnsetType = UNSET


class _Commands(msgspec.Struct):
    commands: Annotated[list[str], Meta(description="Command lines, which run in order.")]
    timeout_ms: int | UnsetType = UNSET
    max_output_length: int | UnsetType = UNSET


_DIFF = (
    "To create a file: each of its lines, after a +. To update one: hunks that each begin with a line @@, "
    "in which a line that stays begins with a space, one to remove with - and one to add with +."
)


class _Operation(msgspec.Struct):
    type: Literal["create_file", "update_file", "delete_file"]
    path: str
    diff: Annotated[str, Meta(description=_DIFF)] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.diff is UNSET and self.type != "delete_file":
            raise ValueError("`diff` is required")


class _Search(msgspec.Struct):
    query: str


_ACTION_NEEDS = {
    "screenshot": (),
    "wait": (),
    "click": ("x", "y", "button"),
    "double_click": ("x", "y"),
    "move": ("x", "y"),
    "scroll": ("x", "y", "scroll_x", "scroll_y"),
    "drag": ("path",),
    "keypress": ("keys",),
    "type": ("text",),
}
_ACTIONS = ", ".join(f"{name}({', '.join(needs)})" for name, needs in _ACTION_NEEDS.items())


class _Action(msgspec.Struct):
    type: Annotated[str, Meta(description=f"One of these, with the arguments that it needs: {_ACTIONS}.")]
    x: int | UnsetType = UNSET
    y: int | UnsetType = UNSET
    button: Literal["left", "right", "wheel", "back", "forward"] | UnsetType = UNSET
    scroll_x: int | UnsetType = UNSET
    scroll_y: int | UnsetType = UNSET
    path: Annotated[list[dict[str, int]], Meta(description="Points, each with x and y.")] | UnsetType = UNSET
    keys: list[str] | UnsetType = UNSET
    text: str | UnsetType = UNSET

    def __post_init__(self) -> None:
        needs = _ACTION_NEEDS.get(self.type)
        if needs is None or any(getattr(self, name) is UNSET for name in needs):
            raise ValueError("not a whole action")
        if any(point.keys() != {"x", "y"} for point in self.path or ()):
            raise ValueError("not a point")


@dataclass(frozen=True)
class BuiltIn:
    name: str
    description: str
    shape: type[msgspec.Struct]
    # The member of the call's item that holds the arguments, and what the API requires of each besides.
    member: str
    required_arguments: Json = field(default_factory=dict)
    required_members: Json = field(default_factory=dict)

    @property
    def parameters(self) -> Json:
        (schema,) = msgspec.json.schema_components([self.shape])[1].values()
        for member in schema["properties"].values():
            # Formats that put values in tags read them by their `type`.
            member.setdefault("type", "string")
        return {name: schema[name] for name in ("type", "properties", "required")}

    def members(self, arguments: str) -> Json | None:
        """Those of its call's item. None if the model's arguments do not make one."""
        try:
            given = msgspec.convert(orjson.loads(arguments), Json)
            # A search takes whatever parameters the client gave it.
            if self.shape is not _Search:
                given = {name: value for name, value in given.items() if value is not None}
                msgspec.convert(given, self.shape)
        except (orjson.JSONDecodeError, msgspec.ValidationError):
            return None
        given |= {name: value for name, value in self.required_arguments.items() if name not in given}
        return self.required_members | {self.member: [given] if self.member == "actions" else given}


_RUNS = "on the user's machine, and returns the output."
_COMPUTER = "Acts on a screen, and returns a screenshot."
_UNCHECKED: Json = {"pending_safety_checks": []}

# By the tool's type.
BUILT_INS = {
    "local_shell": BuiltIn(
        "local_shell", f"Runs a program {_RUNS}", _Exec, "action", {"type": "exec", "env": {}}
    ),
    "shell": BuiltIn("shell", f"Runs shell commands {_RUNS}", _Commands, "action", {}, {"environment": None}),
    "apply_patch": BuiltIn("apply_patch", "Creates, updates or deletes a file.", _Operation, "operation"),
    "tool_search": BuiltIn(
        "tool_search", "Finds more tools.", _Search, "arguments", {}, {"execution": "client"}
    ),
    "computer": BuiltIn("computer", _COMPUTER, _Action, "actions", {}, _UNCHECKED),
    "computer_use_preview": BuiltIn("computer", _COMPUTER, _Action, "action", {}, _UNCHECKED),
}
