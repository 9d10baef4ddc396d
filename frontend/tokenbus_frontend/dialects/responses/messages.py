"""From items to a conversation's messages. One assistant message is a run of several items."""

from tokenbus_frontend.dialects.responses.tools import CUSTOM_ARGUMENT, flat_name
from tokenbus_frontend.media.sources import image_at
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Message, ToolCall
from tokenbus_protocol.job import Media


def to_messages(instructions: str | None, items: list[Json], recalled: int = 0) -> list[Message]:
    """The first `recalled` items are those of earlier responses."""
    messages = [Message("system", [instructions])] if instructions else []
    for index, item in enumerate(items, -recalled):
        match item["type"]:
            case "message" if item["role"] != "assistant":
                messages.append(Message(item["role"], _parts(item, "content", index)))
            case "message":
                _assistant(messages).parts.extend(_parts(item, "content", index))
            case "reasoning":
                _add_reasoning(messages, item)
            case "function_call" | "custom_tool_call":
                _assistant(messages).tool_calls.append(_call(item))
            case "function_call_output" | "custom_tool_call_output":
                call_id, name = item.get("call_id"), item.get("name")
                parts = _parts(item, "output", index)
                messages.append(Message("tool", parts, tool_call_id=call_id, name=name))
    return messages


def _assistant(messages: list[Message]) -> Message:
    if not messages or messages[-1].role != "assistant":
        messages.append(Message("assistant"))
    return messages[-1]


def _add_reasoning(messages: list[Message], item: Json) -> None:
    text = "\n".join([part["text"] for part in item["content"] or item["summary"]])
    if not text:
        return
    message = _assistant(messages)
    if message.parts or message.tool_calls:
        messages.append(Message("assistant", reasoning=text))
    else:
        message.reasoning = f"{message.reasoning}\n{text}" if message.reasoning else text


def _call(item: Json) -> ToolCall:
    arguments = item["arguments"] if item["type"] == "function_call" else {CUSTOM_ARGUMENT: item["input"]}
    return ToolCall(item["call_id"], flat_name(item.get("namespace"), item["name"]), arguments)


def _parts(item: Json, key: str, index: int) -> list[str | Media]:
    if isinstance(content := item[key], str):
        return [content]
    parts: list[str | Media] = []
    for position, part in enumerate(content):
        if part["type"] == "input_image":
            field = "previous_response_id" if index < 0 else f"input[{index}].{key}[{position}].image_url"
            parts.append(image_at(part["image_url"], field))
        else:
            parts.append(part["text"])
    return parts
