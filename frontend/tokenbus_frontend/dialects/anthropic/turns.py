"""From Anthropic's turns to messages."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from tokenbus_frontend.dialects.anthropic import signature
from tokenbus_frontend.dialects.anthropic.blocks import Block, parts_in, parts_of, required, texts_of
from tokenbus_frontend.request import Message, ToolCall
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.stand_in import StandIn
from tokenbus_protocol.job import Media

# Claude Code opens its system prompt with a line that differs between requests, which defeats prefix caching.
_BILLING_LINE = "x-anthropic-billing-header:"


class TurnConfig(msgspec.Struct):
    effort: str | None = None


class Turn(msgspec.Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[Block] | None = None
    # These two are for system turns.
    clear_at: Literal["next_user_message", "never"] | None = None
    output_config: TurnConfig | None = None


def parse_turns(system: str | list[Block] | None, turns: list[Turn]) -> list[Message]:
    messages: list[Message] = []
    _add_system(messages, texts_of(system, "system"))
    opening = len(messages)
    last_user = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=-1)
    for index, turn in enumerate(turns):
        path = f"messages[{index}].content"
        if turn.role == "system":
            if turn.clear_at != "next_user_message" or index > last_user:
                _add_system(messages, parts_of(turn.content, path))
            continue
        if turn.content is None:
            raise invalid(path, "is required")
        blocks = [Block("text", turn.content)] if isinstance(turn.content, str) else turn.content
        if messages:
            messages[-1].earlier_parts = len(messages[-1].parts)
        add = _add_user_block if turn.role == "user" else _add_assistant_block
        for position, block in enumerate(blocks or [Block("text", "")]):
            if block.type != "compaction":
                add(messages, block, f"{path}[{position}]")
            elif isinstance(block.content, str):
                # The summary takes the place of all that was said before it.
                messages[opening:] = [Message("user", [block.content])]
    if turns and turns[-1].role == "assistant":
        _current(messages, "assistant")
    return messages


def _add_system(messages: list[Message], parts: Sequence[str | Media]) -> None:
    if kept := [part for part in map(_without_billing_line, parts) if part]:
        messages.append(Message("system", kept))


def _without_billing_line(part: str | Media) -> str | Media:
    return part.partition("\n")[2] if isinstance(part, str) and part.startswith(_BILLING_LINE) else part


def _add_user_block(messages: list[Message], block: Block, path: str) -> None:
    if block.type != "tool_result":
        _current(messages, "user").parts += parts_in(block, path)
        return
    parts = parts_of(block.content, f"{path}.content") or [""]
    # Chat templates have no place for the flag, and the model must not take a failure for a result.
    if block.is_error:
        if not isinstance(first := parts[0], str):
            parts.insert(0, "Error:")
        elif first[:5].lower() != "error":
            parts[0] = f"Error: {first}"
    messages.append(Message("tool", parts, tool_call_id=required(block.tool_use_id, f"{path}.tool_use_id")))


def _add_assistant_block(messages: list[Message], block: Block, path: str) -> None:
    message = _current(messages, "assistant")
    if block.type == "tool_use":
        name = "__".join([*filter(None, [block.toolset_name]), required(block.name, f"{path}.name")])
        message.tool_calls.append(ToolCall(block.id, name, block.input or {}))
    elif block.type == "thinking":
        try:
            thought = block.thinking or signature.carried_by(block.signature or "")
            message.reasoning = "\n".join(filter(None, [message.reasoning, thought]))
        except ValueError:
            message.parts.append(StandIn("item", b""))
    elif block.type != "redacted_thinking":
        message.parts += filter(None, parts_in(block, path))


def _current(messages: list[Message], role: str) -> Message:
    """In this API, consecutive turns of one role are one turn."""
    if not messages or messages[-1].role != role:
        messages.append(Message(role))
    return messages[-1]
