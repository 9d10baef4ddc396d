"""Items beyond messages, reasoning and plain calls, as turns. Nothing has checked their fields."""

from tokenbus_frontend.dialects.responses.compaction_item import summary_in
from tokenbus_frontend.dialects.responses.items import parse_content
from tokenbus_frontend.dialects.responses.parts import parts_of
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Message, ToolCall
from tokenbus_frontend.request.stand_in import left_out, record_of
from tokenbus_protocol.job import Media

# `result` is a generated image.
_OF_NO_USE = {"type", "id", "call_id", "status", "role", "execution", "caller", "result", "encrypted_content"}
_SAID_BY_THE_MODEL = ("_call", "_request", "program", "program_output", "mcp_list_tools")


def message_of(item: Json, path: str) -> Message:
    kind, call_id = item["type"], _text(item, "call_id")
    details = {key: value for key, value in item.items() if key not in _OF_NO_USE and value is not None}
    if isinstance(tools := details.get("tools"), list):
        details["tools"] = [tool.get("name") or tool.get("type") for tool in tools if isinstance(tool, dict)]
    if kind == "agent_message":
        content = parts_of(parse_content(item.get("content"), path), f"{path}.content")
        return Message("user", [f"[From the agent {_text(item, 'author')}:]", *map(_never_refused, content)])
    if kind == "compaction" and (summary := summary_in(item.get("encrypted_content"))):
        return Message("user", [summary])
    if kind.endswith("_call") and call_id:
        actions = item.get("actions")
        only = actions[0] if isinstance(actions, list) and len(actions) == 1 else None
        given = (item.get("action"), item.get("operation"), item.get("arguments"), only)
        arguments = next((each for each in given if isinstance(each, dict | str)), details)
        return Message("assistant", tool_calls=[ToolCall(call_id, kind.removesuffix("_call"), arguments)])
    if kind.endswith("_call_output") or (kind == "tool_search_output" and call_id):
        return Message("tool", _result(item, details, f"{path}.output"), tool_call_id=call_id or item["id"])
    is_the_models = kind.endswith(_SAID_BY_THE_MODEL) or kind == "tool_search_output"
    return Message("assistant" if is_the_models else "system", [record_of(kind[:50], details)])


def _result(item: Json, details: Json, path: str) -> list[str | Media]:
    output = item.get("output")
    if isinstance(output, dict) and output.get("type") == "computer_screenshot":
        output = [output]
    elif item["type"] == "apply_patch_call_output":
        output = "\n".join(filter(None, [_text(item, "status"), _text(item, "output")]))
    elif not isinstance(output, str):
        # Not content, so it is given as JSON.
        output = details
    return parts_of(parse_content(output, path), path)


def _never_refused(part: str | Media) -> str | Media:
    return part if isinstance(part, str) else left_out("item", part.field)


def _text(item: Json, key: str) -> str | None:
    return value if isinstance(value := item.get(key), str) else None
