"""Anthropic's tools that the client runs. A request names only their type, so the schemas are here.

The words are ours. The names of commands and arguments are those that clients expect.
"""

from collections.abc import Iterable

from tokenbus_frontend.pipeline.dialect import Json


def _typed(kind: str, description: str) -> Json:
    return {"type": kind, "description": description}


def _integers(description: str) -> Json:
    return {**_typed("array", description), "items": {"type": "integer"}}


def _one_of(names: Iterable[str]) -> Json:
    return {"type": "string", "enum": list(names)}


def _object(properties: Json, required: Iterable[str] = ()) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _listing(commands: dict[str, str]) -> str:
    return "".join([f"\n- {name}: {effect}" for name, effect in commands.items()])


_FILE_COMMANDS = {
    "view": "show a file with line numbers, or list a folder",
    "create": "write `file_text` to a file",
    "str_replace": "replace `old_str`, which must occur exactly once, with `new_str`",
}
_FILE_ARGUMENTS = {
    "path": _typed("string", "An absolute path"),
    "view_range": _integers("For view: [first line, last line], from 1; -1 is the end"),
    **{name: {"type": "string"} for name in ("file_text", "old_str", "new_str")},
    "insert_line": _typed("integer", "0 is the start of the file"),
}


def bash() -> tuple[str, Json]:
    arguments = {"command": {"type": "string"}, "restart": _typed("boolean", "Start a new shell instead")}
    return "Runs a command in a bash shell, whose state lasts between calls.", _object(arguments)


def text_editor(version: str) -> tuple[str, Json]:
    inserted = "new_str" if version < "20250728" else "insert_text"
    commands = _FILE_COMMANDS | {"insert": f"add `{inserted}` after line `insert_line`"}
    if version < "20250429":
        commands["undo_edit"] = "take back the last edit of a file"
    arguments = {"command": _one_of(commands), **_FILE_ARGUMENTS, inserted: {"type": "string"}}
    return f"Views and edits text files.{_listing(commands)}", _object(arguments, ["command", "path"])


def memory() -> tuple[str, Json]:
    commands = _FILE_COMMANDS | {
        "insert": "add `insert_text` after line `insert_line`",
        "delete": "remove a file or folder",
        "rename": "move `old_path` to `new_path`",
    }
    texts = {name: {"type": "string"} for name in ("insert_text", "old_path", "new_path")}
    purpose = "Your notes, in files under /memories, which outlast this conversation. View that folder first."
    return purpose + _listing(commands), _object(
        {"command": _one_of(commands), **_FILE_ARGUMENTS, **texts}, ["command"]
    )


def wait(most_seconds: int | None) -> tuple[str, Json]:
    limit = "" if most_seconds is None else f" A wait lasts at most {most_seconds} seconds."
    arguments = {"timeout_seconds": {"type": "integer"}}
    return f"Waits until a running tool call has a result.{limit}", _object(arguments)


_BUTTONS = ("left", "right", "middle", "double", "triple")
_DIRECTION = _one_of(["up", "down", "left", "right"])
_REGION = _integers("[left, top, right, bottom] in pixels")

# Each action's effect, its required arguments, and its optional ones.
Actions = dict[str, tuple[str, str, str]]

_COMPUTER_ARGUMENTS = {
    "coordinate": _integers("[x, y] in pixels from the top left"),
    "start_coordinate": _integers("[x, y] where a drag starts"),
    "text": _typed("string", "Text to type, keys such as ctrl+s, or keys to hold during a click or scroll"),
    "duration": _typed("integer", "Seconds"),
    "repeat": {"type": "integer"},
    "scroll_direction": _DIRECTION,
    "scroll_amount": _typed("integer", "Clicks of the wheel"),
    "region": _REGION,
}
_COMPUTER: Actions = {
    "screenshot": ("Shows the screen", "", ""),
    "zoom": ("Shows a `region` enlarged", "region", ""),
    "cursor_position": ("Tells where the pointer is", "", ""),
    "mouse_move": ("Moves the pointer to `coordinate`", "coordinate", ""),
    **{f"{each}_click": (f"Makes a {each} click", "", "coordinate text") for each in _BUTTONS},
    "left_click_drag": ("Drags to `coordinate`", "start_coordinate coordinate", "text"),
    "left_mouse_down": ("Presses the left button", "", ""),
    "left_mouse_up": ("Releases the left button", "", ""),
    "scroll": ("Turns the wheel", "scroll_direction scroll_amount", "coordinate text"),
    "type": ("Types `text`", "text", ""),
    "key": ("Presses the keys in `text`", "text", "repeat"),
    "hold_key": ("Holds the keys in `text` for a `duration`", "text duration", ""),
    "wait": ("Waits for a `duration`", "duration", ""),
}
_SINCE_2025 = ("triple_click", "left_mouse_down", "left_mouse_up", "scroll", "hold_key", "wait")


def computer(version: str, width: int, height: int, zooms: bool) -> tuple[str, Json]:
    """The older form of the computer toolset: one tool, with an `action`."""
    is_first = version < "20250124"
    lacking = [*(_SINCE_2025 if is_first else ()), *(() if zooms else ("zoom",))]
    actions = {name: effect for name, (effect, _, _) in _COMPUTER.items() if name not in lacking}
    names = ["coordinate", "text"]
    if not is_first:
        names += ["start_coordinate", "duration", "scroll_direction", "scroll_amount"]
    if zooms:
        names.append("region")
    arguments = {"action": _one_of(actions), **{name: _COMPUTER_ARGUMENTS[name] for name in names}}
    purpose = f"Uses the mouse and keyboard of a computer whose screen is {width} by {height} pixels."
    if is_first:
        purpose += " Clicks and drags start where the pointer is."
    return purpose + _listing(actions), _object(arguments, ["action"])


_POINT = _object(
    {"type": _one_of(["coordinate"]), "x": {"type": "integer"}, "y": {"type": "integer"}}, ["type", "x", "y"]
)
_ELEMENT = _object(
    {"type": _one_of(["ref"]), "ref": _typed("string", "From read_page or find")}, ["type", "ref"]
)
# After a colon: which of the argument's schemas.
_BROWSER_ARGUMENTS = {
    **{name: {"type": "string"} for name in ("tab_id", "url", "query", "text", "ref")},
    **{name: {"type": "integer"} for name in ("repeat", "depth", "scroll_amount")},
    **{name: {"type": "array", "items": {"type": "string"}} for name in ("paths", "document_ids")},
    "target": {"anyOf": [_POINT, _ELEMENT]},
    "target:point": _POINT,
    "target:element": _ELEMENT,
    "from": _POINT,
    "modifiers": _typed("string", "Keys to hold, such as ctrl+shift"),
    "duration": _typed("number", "Seconds"),
    "value": {"type": ["string", "number", "boolean"]},
    "filter": _one_of(["all", "interactive"]),
    "scroll_direction": _DIRECTION,
    "region": _REGION,
}
_BROWSER: Actions = {
    "navigate": ("Goes to a `url`", "url", "tab_id"),
    "screenshot": ("Shows the page", "", "tab_id"),
    "zoom": ("Shows a `region` enlarged", "region", "tab_id"),
    "read_page": ("Lists the page's elements, each with a ref", "", "filter depth ref tab_id"),
    "find": ("Finds the elements that `query` describes", "query", "tab_id"),
    "get_page_text": ("Gives the page's text", "", "tab_id"),
    **{f"{each}_click": (f"Makes a {each} click", "target", "modifiers tab_id") for each in _BUTTONS},
    "hover": ("Rests the pointer on the target", "target", "tab_id"),
    "mouse_move": ("Moves the pointer", "target:point", "tab_id"),
    "left_click_drag": ("Drags to the target", "from target:point", "tab_id"),
    "left_mouse_down": ("Presses the left button", "target:point", "tab_id"),
    "left_mouse_up": ("Releases the left button", "target:point", "tab_id"),
    "scroll": ("Turns the wheel", "scroll_direction target:point", "scroll_amount tab_id"),
    "scroll_to": ("Brings an element into view", "target:element", "tab_id"),
    "type": ("Types `text`", "text", "tab_id"),
    "key": ("Presses the keys in `text`, such as ctrl+a", "text", "repeat tab_id"),
    "hold_key": ("Holds the keys in `text`", "text duration", "tab_id"),
    "form_input": ("Sets a form field", "target:element value", "tab_id"),
    "wait": ("Waits", "duration", "tab_id"),
    "list_tabs": ("Lists the tabs", "", ""),
    "new_tab": ("Opens a tab", "", ""),
    "switch_tab": ("Makes a tab the current one", "tab_id", ""),
    "close_tab": ("Closes a tab", "tab_id", ""),
    "file_upload": ("Gives files to a file field", "target:element", "paths document_ids tab_id"),
    "read_console": ("Gives the console's messages", "", "tab_id"),
    "read_network": ("Lists the page's requests", "", "tab_id"),
    "javascript_exec": ("Runs `text` as JavaScript in the page", "text", "tab_id"),
}
OFF_BY_DEFAULT = ("file_upload", "read_console", "read_network", "javascript_exec")


def _members(actions: Actions, schemas: Json) -> dict[str, tuple[str, Json]]:
    def parameters(required: list[str], optional: list[str]) -> Json:
        properties = {name.partition(":")[0]: schemas[name] for name in required + optional}
        return _object(properties, list(properties)[: len(required)])

    return {
        name: (f"{effect}.", parameters(required.split(), optional.split()))
        for name, (effect, required, optional) in actions.items()
    }


TOOLSETS = {
    "computer": _members(_COMPUTER, _COMPUTER_ARGUMENTS),
    "browser": _members(_BROWSER, _BROWSER_ARGUMENTS),
}
