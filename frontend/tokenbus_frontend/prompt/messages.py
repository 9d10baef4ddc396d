"""Normalises messages, so that equivalent spellings of a conversation give the same prompt."""

import re
import secrets

from tokenbus_frontend.prompt.calls import Calls, one_call_a_turn
from tokenbus_frontend.prompt.needs import TemplateNeeds as TemplateNeeds  # Released here.
from tokenbus_frontend.prompt.repair.results import paired
from tokenbus_frontend.prompt.repair.turns import in_turn
from tokenbus_frontend.prompt.template import TemplateMessage
from tokenbus_frontend.request import Message
from tokenbus_frontend.request.meter import spend
from tokenbus_protocol.job import Media

_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
# Keeps an image's place while a turn is one string. No client can spell it.
_IMAGE = f"IMAGE{secrets.randbits(96)}_"
_IMAGE_ON_ITS_LINE = re.compile(f"\n?{_IMAGE}\n?")


def normalise(
    messages: list[Message],
    needs: TemplateNeeds,
    images: list[Media] | None = None,
    repairs: set[str] | None = None,
    continues: bool = False,
) -> list[TemplateMessage]:
    """`images` collects those of the messages, in order, and `repairs` the names of those that were made."""
    images = [] if images is None else images
    repairs = set() if repairs is None else repairs
    turns: list[TemplateMessage] = []
    calls: Calls | None = None
    for message in paired(messages, needs, repairs):
        role = "system" if message.role == "developer" and not needs.knows_developer else message.role
        parts = message.parts
        text = parts[0] if len(parts) == 1 and type(parts[0]) is str else _text_of(message, images)
        turn: TemplateMessage = {"role": role, "content": text}
        if message.name:
            turn["name"] = message.name
        if reasoning := message.reasoning:
            if needs.one_text_before_calls and message.tool_calls and turn["content"]:
                turn["content"] = f"{reasoning}\n\n{turn['content']}"
            else:
                turn.update(dict.fromkeys(_REASONING_KEYS, reasoning))
        if message.tool_calls or role == "tool":
            calls = calls or Calls(needs, repairs)
            if message.tool_calls:
                turn["tool_calls"] = calls.open(message.tool_calls)
            if role == "tool":
                calls.answer(turn, message.tool_call_id)
        turns.append(turn)
    if needs.one_call_a_turn:
        turns = one_call_a_turn(turns)
    if needs.drops_first_system or not needs.takes_later_system:
        turns = _fold_system_turns(turns, needs)
    if turns and needs.minds_order:
        turns = in_turn(turns, needs, repairs, continues)
    if images:
        for turn in turns:
            turn["content"] = _with_images(turn["content"], turn["role"], needs)
    if needs.list_content_roles:
        for turn in turns:
            if turn["role"] in needs.list_content_roles and isinstance(turn["content"], str):
                turn["content"] = [{"type": "text", "text": turn["content"]}]
    if needs.reasoning_as_part:
        for turn in turns:
            if turn["role"] == "assistant" and "thinking" in turn:
                turn["content"] = _after_thinking(turn["thinking"], turn["content"])
    return turns


def _after_thinking(thinking: str, content: str | list[dict[str, str]]) -> list[dict[str, str]]:
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [{"type": "thinking", "thinking": thinking}, *(part for part in parts if part.get("text") != "")]


def _text_of(message: Message, images: list[Media]) -> str:
    texts = []
    for part in message.parts:
        if isinstance(part, str):
            texts.append(part)
        else:
            images.append(part)
            texts.append(_IMAGE)
    if len(texts) > 1:
        spend(sum(map(len, texts)))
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
