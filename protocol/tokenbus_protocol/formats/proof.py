"""Whether a format reads back exactly what a chat template wrote, by the reader that serves requests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from tokenbus_protocol.formats.reading.regions import ResponseFormat
from tokenbus_protocol.formats.reading.roles import Role
from tokenbus_protocol.formats.reading.splitter import Splitter
from tokenbus_protocol.formats.rehearsal import ANSWER, THOUGHT, TOOLS, Call
from tokenbus_protocol.formats.template import ResponseTemplate


@dataclass
class _Turn:
    reasoning: bytes = b""
    answer: bytes = b""
    calls: list[Call] = field(default_factory=list)


def reads_calls(source: dict[str, Any], text: str, calls: Sequence[Call]) -> bool:
    return _read(source, text) == _Turn(calls=list(calls))


def reads_reasoning(source: dict[str, Any], reasoned: str, answered: str) -> bool:
    """`reasoned` may be empty, for a template that marks only its answers."""
    thought = THOUGHT.encode() if reasoned else b""
    return _read(source, reasoned).reasoning == thought and _read(source, answered).answer == ANSWER.encode()


def _read(source: dict[str, Any], text: str) -> _Turn:
    turn, data, name, arguments = _Turn(), text.strip().encode(), "", b""
    try:
        splitter = Splitter(ResponseFormat(ResponseTemplate.read(source)).start, tools=TOOLS)
    except ValueError:
        return turn
    splitter.push(data, final=True)
    for role, given in splitter.verdicts:
        part, data = (data[:given], data[given:]) if isinstance(given, int) else (given, data)
        if role is Role.REASONING:
            turn.reasoning += part
        elif role is Role.ANSWER or role is Role.CALL_BROKEN:
            turn.answer += part or b"?"
        elif role is Role.CALL_START:
            name, arguments = part.decode(), b""
        elif role is Role.CALL_ARGUMENTS:
            arguments += part
        elif role is Role.CALL_END:
            turn.calls.append((name, orjson.loads(arguments)))
    return turn
