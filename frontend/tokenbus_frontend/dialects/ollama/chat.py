"""Parses a request to /api/chat."""

from typing import Literal

import msgspec

from tokenbus_frontend.dialects.common.body import parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.ollama.exchange import Exchange
from tokenbus_frontend.dialects.ollama.fields import UNSUPPORTED, SharedFields
from tokenbus_frontend.dialects.ollama.images import parts_of
from tokenbus_frontend.dialects.ollama.lines import CHAT
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import Conversation, Message, Tool, ToolCall, Toolset
from tokenbus_frontend.request.errors import invalid

_ROLES = ("system", "developer", "user", "assistant", "tool")


class Function(msgspec.Struct):
    name: str
    description: str | None = None
    parameters: Json | None = None


class OfferedTool(msgspec.Struct):
    function: Function
    # Go clients send "" for a type that they left unset.
    type: Literal["function", ""] | None = None


class FunctionCall(msgspec.Struct):
    name: str
    arguments: Json | str | None = None


class ReplayedToolCall(msgspec.Struct):
    function: FunctionCall
    id: str | None = None


class ChatMessage(msgspec.Struct):
    role: str
    content: str | None = None
    thinking: str | None = None
    images: list[str] | None = None
    tool_calls: list[ReplayedToolCall] | None = None
    tool_name: str | None = None
    tool_call_id: str | None = None


class ChatFields(SharedFields, kw_only=True):
    messages: list[ChatMessage] | None = None
    tools: list[OfferedTool] | None = None


def parse_chat(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    fields = parse_fields(body, ChatFields)
    request = fields.request(_conversation(fields), {})
    return Exchange(fields, request, CHAT, is_empty=not fields.messages).call()


def _conversation(fields: ChatFields) -> Conversation:
    messages = [_message(message, index) for index, message in enumerate(fields.messages or ())]
    conversation = fields.conversation(messages)
    if fields.tools:
        functions = [tool.function for tool in fields.tools]
        conversation.toolset = Toolset([Tool(one.name, one.description, one.parameters) for one in functions])
    if messages and (last := messages[-1]).role == "assistant" and not last.tool_calls:
        if last.parts:
            conversation.add_generation_prompt, conversation.continue_final_message = False, True
        elif not last.reasoning:
            # To continue an empty turn is to begin one.
            conversation.messages.pop()
    return conversation


def _message(message: ChatMessage, index: int) -> Message:
    role = message.role.lower()
    if role not in _ROLES:
        raise invalid(f"messages[{index}].role", f"must be one of {', '.join(_ROLES)}, got {role[:50]!r}")
    return Message(
        role,
        parts_of(message.content, message.images, f"messages[{index}].images"),
        message.thinking,
        [
            ToolCall(one.id, one.function.name, one.function.arguments or {})
            for one in message.tool_calls or ()
        ],
        message.tool_call_id,
        (message.tool_name or None) if role == "tool" else None,
    )
