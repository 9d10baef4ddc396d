"""From items to a conversation's messages. One assistant message is a run of several items."""

from tokenbus_frontend.dialects.responses.foreign_items import message_of
from tokenbus_frontend.dialects.responses.parts import parts_of
from tokenbus_frontend.dialects.responses.tools import CUSTOM_ARGUMENT, flat_name
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Message, ToolCall


def to_messages(instructions: str | None, items: list[Json], recalled: int = 0) -> list[Message]:
    """The first `recalled` items are those of earlier responses."""
    messages = [Message("system", [instructions])] if instructions else []
    for index, item in enumerate(items, -recalled):
        path = f"input[{index}]" if index >= 0 else f"previous_response_id[{index}]"
        match item["type"]:
            case "message":
                _add(messages, Message(item["role"], parts_of(item["content"], f"{path}.content")))
            case "reasoning":
                _add_reasoning(messages, item)
            case "function_call" | "custom_tool_call":
                _assistant(messages).tool_calls.append(_call(item))
            case "function_call_output" | "custom_tool_call_output":
                parts = parts_of(item["output"], f"{path}.output")
                messages.append(
                    Message("tool", parts, tool_call_id=item.get("call_id"), name=item.get("name"))
                )
            case "item_reference":
                pass
            case _:
                _add(messages, message_of(item, path))
    return messages


def _add(messages: list[Message], message: Message) -> None:
    if message.role == "assistant":
        _assistant(messages).parts += message.parts
        _assistant(messages).tool_calls += message.tool_calls
    else:
        messages.append(message)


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
