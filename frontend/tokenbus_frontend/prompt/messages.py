"""Normalises messages, so that equivalent spellings of a conversation give the same prompt."""

import base64
import hashlib
import json
import re
import secrets
from typing import Any

import msgspec

from tokenbus_frontend.prompt.template import TemplateMessage
from tokenbus_frontend.request import Message, ToolCall
from tokenbus_frontend.request.errors import invalid
from tokenbus_protocol.job import Media

_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
# Keeps an image's place while a turn is one string. No client can spell it.
_IMAGE = f"IMAGE{secrets.randbits(96)}_"
_IMAGE_ON_ITS_LINE = re.compile(f"\n?{_IMAGE}\n?")


class TemplateNeeds(msgspec.Struct, frozen=True, kw_only=True):
    """Where a template departs from the most common form of messages."""

    knows_developer: bool = False
    # Roles whose content must be a list of parts.
    list_content_roles: frozenset[str] = frozenset()
    arguments_as_text: bool = False
    drops_first_system: bool = False
    takes_later_system: bool = True
    drops_tools: bool = False
    # Mistral's templates insist on nine letters and digits.
    short_call_ids: bool = False
    # Roles whose images the template writes itself. The others get the placeholder in their text.
    image_roles: frozenset[str] = frozenset()
    image_placeholder: str = ""


def normalise(
    messages: list[Message], needs: TemplateNeeds, images: list[Media] | None = None
) -> list[TemplateMessage]:
    """`images` collects those of the messages, in order."""
    images = [] if images is None else images
    turns: list[TemplateMessage] = []
    calls = _Calls(needs)
    for message in messages:
        role = "system" if message.role == "developer" and not needs.knows_developer else message.role
        turn: TemplateMessage = {"role": role, "content": _text_of(message, images)}
        if message.name:
            turn["name"] = message.name
        if message.reasoning:
            turn.update(dict.fromkeys(_REASONING_KEYS, message.reasoning))
        if message.tool_calls:
            turn["tool_calls"] = calls.open(message.tool_calls)
        if role == "tool":
            calls.answer(turn, message.tool_call_id)
        turns.append(turn)
    if needs.drops_first_system or not needs.takes_later_system:
        turns = _fold_system_turns(turns, needs)
    if images:
        for turn in turns:
            turn["content"] = _with_images(turn["content"], turn["role"], needs)
    if needs.list_content_roles:
        for turn in turns:
            if turn["role"] in needs.list_content_roles and isinstance(turn["content"], str):
                turn["content"] = [{"type": "text", "text": turn["content"]}]
    return turns


def _text_of(message: Message, images: list[Media]) -> str:
    texts = []
    for part in message.parts:
        if isinstance(part, str):
            texts.append(part)
        else:
            images.append(part)
            texts.append(_IMAGE)
    return "\n".join(texts)


def _with_images(text: str, role: str, needs: TemplateNeeds) -> str | list[dict[str, str]]:
    if _IMAGE not in text or role not in needs.image_roles:
        return text.replace(_IMAGE, needs.image_placeholder)
    # What lies between an image and its neighbours is the template's business.
    first, *rest = _IMAGE_ON_ITS_LINE.split(text)
    parts = [{"type": "text", "text": first}]
    for following in rest:
        parts += [{"type": "image"}, {"type": "text", "text": following}]
    return [part for part in parts if part.get("text") != ""]


class _Calls:
    """Gives every tool call an id, and every result the id and name of its call."""

    def __init__(self, needs: TemplateNeeds) -> None:
        self._needs = needs
        self._count = 0
        self._names: dict[str, str] = {}
        self._unanswered: dict[str, str] = {}

    def open(self, calls: list[ToolCall]) -> list[dict[str, Any]]:
        self._unanswered = {}
        opened = []
        for call in calls:
            self._count += 1
            call_id = call.id or f"call{self._count:05d}"
            self._names[call_id] = self._unanswered[call_id] = call.name
            function = {"name": call.name, "arguments": self._arguments(call.arguments)}
            opened.append({"id": self._shown_id(call_id), "type": "function", "function": function})
        return opened

    def answer(self, turn: TemplateMessage, call_id: str | None) -> None:
        if not call_id:
            wanted = turn.get("name")
            call_id = next((id for id, name in self._unanswered.items() if wanted in (None, name)), None)
        if call_id:
            self._unanswered.pop(call_id, None)
            if call_id in self._names:
                turn["name"] = self._names[call_id]
            turn["tool_call_id"] = self._shown_id(call_id)

    def _shown_id(self, call_id: str) -> str:
        if not self._needs.short_call_ids or (len(call_id) == 9 and call_id.isascii() and call_id.isalnum()):
            return call_id
        # A hash, since ids may differ anywhere, and earlier turns must keep their cached prefix.
        digest = hashlib.blake2s(call_id.encode(errors="surrogatepass")).digest()
        return base64.b32encode(digest)[:9].decode()

    def _arguments(self, arguments: str | dict[str, Any]) -> Any:
        try:
            parsed = _parsed(arguments) if isinstance(arguments, str) else arguments
            if self._needs.arguments_as_text and isinstance(parsed, dict):
                return json.dumps(parsed, ensure_ascii=False)
        except RecursionError:
            raise invalid("messages", "holds tool call arguments that are nested too deeply") from None
        return parsed


def _parsed(arguments: str) -> str | dict[str, Any]:
    """Clients replay what the model wrote, even if it was cut short, so other text stays as it is."""
    try:
        parsed = json.loads(arguments.strip() or "null")
    except ValueError:
        return arguments
    if parsed is None:
        return {}
    return parsed if isinstance(parsed, dict) else arguments


def _fold_system_turns(turns: list[TemplateMessage], needs: TemplateNeeds) -> list[TemplateMessage]:
    """Join system text that the template cannot take to a neighbouring turn.

    It stays where it was said, so that earlier turns keep their cached prefix and roles still alternate.
    """
    groups: list[tuple[TemplateMessage, list[str]]] = []
    awaits_user = False
    for turn in turns:
        is_system = turn["role"] in ("system", "developer")
        if awaits_user and turn["role"] == "user":
            groups[-1] = (turn, groups[-1][1])
            awaits_user = False
        elif not is_system or not (groups or needs.drops_first_system):
            groups.append((turn, []))
            awaits_user = False
        elif not groups or groups[-1][0]["role"] == "assistant":
            groups.append(({"role": "user"}, []))
            awaits_user = True
        groups[-1][1].append(turn["content"])
    return [{**turn, "content": "\n\n".join(filter(None, texts))} for turn, texts in groups]
