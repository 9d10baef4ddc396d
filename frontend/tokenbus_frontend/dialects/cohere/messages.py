"""From Cohere's messages to ours."""

from typing import Literal

import msgspec

from tokenbus_frontend.dialects.cohere.documents import Document
from tokenbus_frontend.dialects.common.openai_messages import ImageUrl, ReplayedToolCall, parse_image_url
from tokenbus_frontend.request import Message, ToolCall
from tokenbus_frontend.request.errors import invalid, unsupported


class Content(msgspec.Struct):
    type: str = "text"
    text: str | None = None
    thinking: str | None = None
    document: Document | None = None
    image_url: str | ImageUrl | None = None


class ChatMessage(msgspec.Struct):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[Content] | None = None
    tool_plan: str | None = None
    tool_calls: list[ReplayedToolCall] | None = None
    tool_call_id: str | None = None


def parse_message(given: ChatMessage, index: int) -> Message:
    path = f"messages[{index}].content"
    if given.content is None and given.role != "assistant":
        raise invalid(path, f"is required in a {given.role} message")
    message = Message(given.role, tool_call_id=given.tool_call_id)
    thoughts = []
    items = [Content(text=given.content)] if isinstance(given.content, str) else given.content
    for position, item in enumerate(items or ()):
        if item.type == "thinking" and given.role == "assistant":
            thoughts.append(item.thinking)
        elif item.type == "image_url":
            message.parts.append(parse_image_url(item.image_url, f"{path}[{position}].image_url"))
        else:
            message.parts.append(_text(item, f"{path}[{position}]"))
    message.reasoning = "\n".join(filter(None, [*thoughts, given.tool_plan])) or None
    message.tool_calls = [
        ToolCall(call.id, call.function.name, call.function.arguments or {})
        for call in given.tool_calls or ()
    ]
    return message


def _text(item: Content, path: str) -> str:
    if item.type == "text":
        text = item.text
    elif item.type == "document":
        text = None if item.document is None else item.document.text
    else:
        raise unsupported(f"{path}.type", f"is {item.type[:50]!r}, which is not supported here")
    if text is None:
        raise invalid(f"{path}.{item.type}", "is required")
    return text
