"""A conversation in OpenAI's spelling, with vLLM's controls for the chat template."""

from typing import Literal

import msgspec

from tokenbus_frontend.dialects.common.body import Unsupported
from tokenbus_frontend.dialects.common.custom_tools import CUSTOM_ARGUMENT
from tokenbus_frontend.dialects.common.openai_tools import ToolFields
from tokenbus_frontend.media.sources import document_at, image_at
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Conversation, Message, ToolCall
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.stand_in import left_out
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


class File(msgspec.Struct):
    file_data: str | None = None
    filename: str | None = None


def parse_file(data: str | None, filename: str | None, path: str) -> list[str | Media]:
    if data is None:
        return [left_out("document", path, "is required: files are not stored here, so an id is of no use")]
    return [f"[File: {filename}]", document_at(data, path)] if filename else [document_at(data, path)]


def unknown_part(kind: str, path: str) -> Media:
    problem = f"is {kind[:50]!r}, but only text, images and documents are supported"
    return left_out("audio" if "audio" in kind else "item", f"{path}.type", problem)


class ContentPart(msgspec.Struct):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    image_url: str | ImageUrl | None = None
    file: File | None = None
    # Mistral's API has a list.
    thinking: "str | list[ContentPart] | None" = None

    @property
    def thought(self) -> str:
        if isinstance(self.thinking, list):
            return "".join(part.text or "" for part in self.thinking)
        return self.thinking or self.text or ""


class FunctionCall(msgspec.Struct):
    name: str
    arguments: str | Json | None = None


class CustomCall(msgspec.Struct):
    name: str
    input: str


class ReplayedToolCall(msgspec.Struct):
    function: FunctionCall | None = None
    id: str | None = None
    custom: CustomCall | None = None


def parse_calls(calls: list[ReplayedToolCall] | None, path: str) -> list[ToolCall]:
    return [_call(call, f"{path}.tool_calls[{index}]") for index, call in enumerate(calls or ())]


def _call(call: ReplayedToolCall, path: str) -> ToolCall:
    if call.custom is not None:
        return ToolCall(call.id, call.custom.name, {CUSTOM_ARGUMENT: call.custom.input})
    if call.function is None:
        raise invalid(f"{path}.function", "is required")
    return ToolCall(call.id, call.function.name, call.function.arguments or {})


class ChatMessage(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[str | ContentPart] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[ReplayedToolCall] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    function_call: FunctionCall | None = None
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
    return [_message(message, field, index) for index, message in enumerate(messages)]


def _message(given: ChatMessage, field: str, index: int) -> Message:
    role, content = "tool" if given.role == "function" else given.role, given.content
    calls = parse_calls(given.tool_calls, f"{field}[{index}]") if given.tool_calls else []
    parts: list[str | Media] = [content] if isinstance(content, str) else []
    message = Message(
        role, parts, given.reasoning_content or given.reasoning, calls, given.tool_call_id, given.name
    )
    if isinstance(content, list):
        _add_parts(message, content, f"{field}[{index}].content")
    elif content is None:
        if role not in ("assistant", "tool"):
            raise invalid(f"{field}[{index}].content", f"is required in a {role} message")
        if given.refusal:
            parts.append(given.refusal)
    if given.function_call:
        calls.append(ToolCall(None, given.function_call.name, given.function_call.arguments or {}))
    if given.audio:
        parts.append(left_out("audio", f"{field}[{index}].audio"))
    return message


def _add_parts(message: Message, content: list[str | ContentPart], path: str) -> None:
    thoughts = []
    for index, part in enumerate(content):
        if isinstance(part, str):
            message.parts.append(part)
        elif part.type in ("thinking", "reasoning", "redacted_thinking") and message.role == "assistant":
            thoughts.append(part.thought)
        else:
            message.parts += _parts(part, f"{path}[{index}]")
    message.reasoning = message.reasoning or "\n".join(filter(None, thoughts)) or None


def _parts(part: ContentPart, path: str) -> list[str | Media]:
    if part.type in ("image_url", "input_image"):
        return [parse_image_url(part.image_url, f"{path}.image_url")]
    if part.type == "file":
        file = part.file or File()
        return parse_file(file.file_data, file.filename, f"{path}.file.file_data")
    if part.type not in ("text", "input_text", "output_text", "refusal"):
        return [unknown_part(part.type, path)]
    field, text = ("refusal", part.refusal) if part.type == "refusal" else ("text", part.text)
    if text is None:
        raise invalid(f"{path}.{field}", "is required")
    return [text]
