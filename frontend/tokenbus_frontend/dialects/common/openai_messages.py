"""A conversation in OpenAI's spelling, with vLLM's controls for the chat template."""

from typing import Literal

import msgspec

from tokenbus_frontend.dialects.common.body import Unsupported
from tokenbus_frontend.dialects.common.openai_tools import ToolFields
from tokenbus_frontend.media.sources import image_at
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Conversation, Message, ToolCall
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_protocol.job import Media

UNSUPPORTED_CONVERSATION: Unsupported = {
    "chat_template": (),
    "documents": (),
}


class ImageUrl(msgspec.Struct):
    """`detail` passes: the model's processor sizes every image."""

    url: str


def parse_image_url(given: str | ImageUrl | None, path: str) -> Media:
    return image_at(given.url, f"{path}.url") if isinstance(given, ImageUrl) else image_at(given, path)


class ContentPart(msgspec.Struct):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    image_url: str | ImageUrl | None = None


class FunctionCall(msgspec.Struct):
    name: str
    arguments: str | Json | None = None


class ReplayedToolCall(msgspec.Struct):
    function: FunctionCall
    id: str | None = None


class ChatMessage(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[str | ContentPart] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[ReplayedToolCall] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    function_call: Json | None = None
    audio: Json | None = None


class TemplateFields(ToolFields, kw_only=True):
    """All that shapes a prompt, apart from the messages."""

    add_generation_prompt: bool | None = None
    continue_final_message: bool | None = None
    chat_template_kwargs: Json | None = None
    reasoning_effort: str | None = None

    def conversation_of(self, messages: list[Message]) -> Conversation:
        continues = bool(self.continue_final_message)
        opens_turn = not continues if self.add_generation_prompt is None else self.add_generation_prompt
        return Conversation(
            messages,
            add_generation_prompt=opens_turn,
            continue_final_message=continues,
            template_kwargs=self.chat_template_kwargs or {},
            toolset=self.toolset(),
            reasoning_effort=self.reasoning_effort,
        )


class ConversationFields(TemplateFields, kw_only=True):
    messages: list[ChatMessage]

    def conversation(self) -> Conversation:
        return self.conversation_of(parse_messages(self.messages))


def parse_messages(messages: list[ChatMessage], field: str = "messages") -> list[Message]:
    return [_message(message, f"{field}[{index}]") for index, message in enumerate(messages)]


def _message(message: ChatMessage, path: str) -> Message:
    if message.function_call:
        raise unsupported(f"{path}.function_call", "is not supported: use `tool_calls`")
    if message.audio:
        raise unsupported(f"{path}.audio")
    calls = [
        ToolCall(call.id, call.function.name, call.function.arguments or {})
        for call in message.tool_calls or ()
    ]
    reasoning = message.reasoning_content or message.reasoning
    return Message(message.role, _parts(message, path), reasoning, calls, message.tool_call_id, message.name)


def _parts(message: ChatMessage, path: str) -> list[str | Media]:
    if isinstance(message.content, str):
        return [message.content]
    if message.content is not None:
        return [_part(part, f"{path}.content[{index}]") for index, part in enumerate(message.content)]
    if message.role not in ("assistant", "tool"):
        raise invalid(f"{path}.content", f"is required in a {message.role} message")
    return [message.refusal] if message.refusal else []


def _part(part: str | ContentPart, path: str) -> str | Media:
    if isinstance(part, str):
        return part
    if part.type in ("image_url", "input_image"):
        return parse_image_url(part.image_url, f"{path}.image_url")
    if part.type not in ("text", "input_text", "output_text", "refusal"):
        raise unsupported(f"{path}.type", f"is {part.type[:50]!r}, but only text and images are supported")
    field, text = ("refusal", part.refusal) if part.type == "refusal" else ("text", part.text)
    if text is None:
        raise invalid(f"{path}.{field}", "is required")
    return text
