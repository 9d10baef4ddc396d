"""From Cohere's messages to ours."""

from typing import Literal

import msgspec

from tokenbus_frontend.dialects.cohere.documents import Document
from tokenbus_frontend.dialects.common.openai_messages import (
    ImageUrl,
    ReplayedToolCall,
    parse_calls,
    parse_image_url,
    unknown_part,
)
from tokenbus_frontend.request import Message
from tokenbus_frontend.request.errors import invalid
from tokenbus_protocol.job import Media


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
            message.parts.append(_part(item, f"{path}[{position}]"))
    message.reasoning = "\n".join(filter(None, [*thoughts, given.tool_plan])) or None
    message.tool_calls = parse_calls(given.tool_calls, f"messages[{index}]")
    return message


def _part(item: Content, path: str) -> str | Media:
    if item.type == "text":
        text = item.text
    elif item.type == "document":
        text = None if item.document is None else item.document.text
    else:
        return unknown_part(item.type, path)
    if text is None:
        raise invalid(f"{path}.{item.type}", "is required")
    return text
