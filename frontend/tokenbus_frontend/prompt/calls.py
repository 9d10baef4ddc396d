"""Earlier tool calls and their results, as a template takes them."""

import base64
import hashlib
import json
from typing import Any

from tokenbus_frontend.prompt.needs import TemplateNeeds
from tokenbus_frontend.prompt.template import TemplateMessage
from tokenbus_frontend.request import ToolCall
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.meter import spend
from tokenbus_frontend.request.validation import MAX_VALUES_IN_TEXT, most_values_in

_VALUE_BYTES = 100


def named_id(name: str, number: int) -> str:
    return f"functions.{name}:{number}"


class Calls:
    """Gives every tool call an id, and every result the id and name of its call."""

    def __init__(self, needs: TemplateNeeds, repairs: set[str]) -> None:
        self._needs = needs
        self._repairs = repairs
        self._count = 0
        self._names: dict[str, str] = {}
        self._unanswered: dict[str, str] = {}
        self._named_ids: dict[str, str] = {}

    def open(self, calls: list[ToolCall]) -> list[dict[str, Any]]:
        self._unanswered = {}
        opened = []
        first = 0 if self._needs.named_call_ids == "turn" else self._count
        for number, call in enumerate(calls, first):
            self._count += 1
            call_id = call.id or f"call{self._count:05d}"
            self._names[call_id] = self._unanswered[call_id] = call.name
            if self._needs.named_call_ids:
                self._named_ids[call_id] = named_id(call.name, number)
            function = {"name": call.name, "arguments": self._arguments(call.arguments)}
            opened.append({"id": self._shown_id(call_id), "type": "function", "function": function})
        return opened

    def answer(self, turn: TemplateMessage, call_id: str | None) -> None:
        if not call_id:
            spend()
            wanted = turn.get("name")
            call_id = next((id for id, name in self._unanswered.items() if wanted in (None, name)), None)
        if call_id:
            self._unanswered.pop(call_id, None)
            if call_id in self._names:
                turn["name"] = self._names[call_id]
            turn["tool_call_id"] = self._shown_id(call_id)

    def _shown_id(self, call_id: str) -> str:
        if call_id in self._named_ids:
            return self._named_ids[call_id]
        if not self._needs.short_call_ids or (len(call_id) == 9 and call_id.isascii() and call_id.isalnum()):
            return call_id
        # A hash, since ids may differ anywhere, and earlier turns must keep their cached prefix.
        digest = hashlib.blake2s(call_id.encode(errors="surrogatepass")).digest()
        return base64.b32encode(digest)[:9].decode()

    def _arguments(self, arguments: str | dict[str, Any]) -> str | dict[str, Any]:
        needs = self._needs
        shown = shown_arguments(arguments, as_text=needs.arguments_as_text)
        if isinstance(shown, str) and needs.refuses_cut_arguments and not needs.arguments_as_text:
            self._repairs.add("arguments")
            return {"invalid_json": shown}
        return shown


def shown_arguments(arguments: str | dict[str, Any], *, as_text: bool) -> str | dict[str, Any]:
    try:
        parsed = _parsed(arguments) if isinstance(arguments, str) else arguments
        return json.dumps(parsed, ensure_ascii=False) if as_text and isinstance(parsed, dict) else parsed
    except RecursionError:
        raise invalid("messages", "holds tool call arguments that are nested too deeply") from None


def _parsed(arguments: str) -> str | dict[str, Any]:
    """Clients replay what the model wrote, even if it was cut short, so other text stays as it is."""
    if (values := most_values_in(arguments)) > MAX_VALUES_IN_TEXT:
        return arguments
    spend(len(arguments) + _VALUE_BYTES * values)
    try:
        parsed = json.loads(arguments.strip() or "null")
        if "\\u" in arguments:
            # Half of a character, once unescaped, cannot be tokenized.
            json.dumps(parsed, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return arguments
    if parsed is None:
        return {}
    return parsed if isinstance(parsed, dict) else arguments


def one_call_a_turn(turns: list[TemplateMessage]) -> list[TemplateMessage]:
    """Give each further call of a turn an assistant's turn of its own, just before its result."""
    split: list[TemplateMessage] = []
    waiting: list[TemplateMessage] = []
    for turn in turns:
        if turn["role"] == "tool":
            waiting.append(turn)
        else:
            split += _interleaved(waiting)
            waiting = [turn]
    return split + _interleaved(waiting)


def _interleaved(turns: list[TemplateMessage]) -> list[TemplateMessage]:
    """`turns` is a turn and the results that follow it."""
    if not turns or len(calls := turns[0].get("tool_calls", ())) < 2:
        return turns
    groups = [[{**turns[0], "tool_calls": calls[:1]}]]
    groups += [[{"role": "assistant", "content": "", "tool_calls": [call]}] for call in calls[1:]]
    by_id = {call["id"]: group for call, group in zip(calls, groups, strict=True)}
    for result in turns[1:]:
        by_id.get(result.get("tool_call_id"), groups[-1]).append(result)
    return [turn for group in groups for turn in group]
