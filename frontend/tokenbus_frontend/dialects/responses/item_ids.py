"""An item's id holds its response's, so an `item_reference` needs no index."""

import re

_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "function_call_output": "fco",
    "custom_tool_call": "ctc",
    "custom_tool_call_output": "ctco",
    "compaction": "cmp",
}
_ITEM_ID = re.compile(r"[a-z]+_([0-9a-f]{32})[io][0-9]+")

RESPONSE_PREFIX = "resp_"
# So that no other response costs a look for its journal.
BACKGROUND_PREFIX = "resp_ba000000"


def is_background(response_id: str) -> bool:
    return response_id.startswith(BACKGROUND_PREFIX)


def item_id(response_id: str, kind: str, index: int, *, is_input: bool = False) -> str:
    prefix = _PREFIXES.get(kind, "item")
    return f"{prefix}_{response_id.removeprefix(RESPONSE_PREFIX)}{'i' if is_input else 'o'}{index}"


def response_of(item_id: str) -> str | None:
    match = _ITEM_ID.fullmatch(item_id)
    return None if match is None else RESPONSE_PREFIX + match[1]
