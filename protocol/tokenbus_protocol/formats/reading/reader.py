"""Reads what follows a call's opening marker, and gives the splitter's verdicts on it."""

import re
from collections import deque
from collections.abc import Mapping
from typing import Any

from tokenbus_protocol.formats.call_syntax import CallSyntax
from tokenbus_protocol.formats.reading.cursor import Cursor, Malformed, Reading
from tokenbus_protocol.formats.reading.json_text import is_json, pass_object, read_value
from tokenbus_protocol.formats.reading.literals import Literals
from tokenbus_protocol.formats.reading.roles import Role, Verdict
from tokenbus_protocol.formats.reading.tags import TagReader
from tokenbus_protocol.formats.schemas import Tool

_LONGEST_NAME = 256
# Prose between two markers is no name.
_NAME = re.compile(r"\w[\w.:/-]*")


class CallReader:
    """A call is announced once its name and the start of its arguments are valid. Until then it is held."""

    def __init__(
        self,
        syntax: CallSyntax,
        tools: Mapping[str, Tool],
        verdicts: deque[Verdict],
        blank: int,
        match: Any,
        otherwise: Role = Role.ANSWER,
    ) -> None:
        """`match` is the opening marker, and `blank` the length of the undecided whitespace before it.

        `otherwise` is what the text is if it is no call.
        """
        self.failed = False
        self._syntax, self._tools, self._verdicts, self._otherwise = syntax, tools, verdicts, otherwise
        self._cursor = cursor = Cursor()
        cursor.data += b" " * blank + match[0]
        self._opening_end = len(cursor.data)
        cursor.position = blank if syntax.open_is_content else self._opening_end
        # Where the current call's text starts, and how far the verdicts have come.
        self._start = self._settled = 0
        self._name: str | None = None
        self._announced = False
        self._unsent = bytearray()
        self._reading = self._read(match.groupdict().get("name"))

    def push(self, data: bytes, *, final: bool, cut: bool) -> bytes | None:
        """The bytes that follow the call, or None while it goes on. `cut` says why they are final."""
        cursor = self._cursor
        cursor.data += data
        cursor.final, cursor.is_cut = final, cut
        try:
            next(self._reading)
        except StopIteration:
            self._settle(Role.SEPARATOR)
        except Malformed:
            self._give_up()
        else:
            self._send()
            return None
        return bytes(cursor.data[cursor.position :])

    def _read(self, name: bytes | None) -> Reading[None]:
        cursor, syntax = self._cursor, self._syntax
        if syntax.is_list:
            yield from self._read_list()
            return
        yield from self._read_call(name)
        while syntax.head_pattern and (yield from cursor.peek()):
            if not (head := (yield from cursor.take(syntax.head_pattern, may_grow=True))):
                break
            yield from self._read_call(head.groupdict().get("name"))
        for ending in syntax.section_endings:
            yield from cursor.pass_over(ending)

    def _read_call(self, name: bytes | None) -> Reading[None]:
        cursor, syntax = self._cursor, self._syntax
        if name is None:
            yield from self._read_envelope()
        else:
            tool = self._choose(name.decode(errors="replace").strip())
            if syntax.tags:
                parameters = (tool and tool.parameters) or {}
                yield from TagReader(syntax.tags, cursor, self._unsent, parameters).read(self._announce)
            else:
                yield from self._read_named_arguments()
        if not syntax.tags:
            yield from self._read_closing()
        self._end()
        if syntax.separator_pattern:
            yield from cursor.pass_over(syntax.separator_pattern)

    def _read_named_arguments(self) -> Reading[None]:
        cursor, syntax = self._cursor, self._syntax
        literals = Literals(cursor, self._unsent, syntax.quotes)
        if syntax.is_python:
            yield from literals.members(b"=", b")", 1, self._announce)
        elif syntax.quotes and (yield from cursor.accept(b"{")):
            yield from literals.members(b":", b"}", 1, self._announce)
        elif (yield from cursor.peek()) == b"{":
            yield from self._read_arguments()
        elif cursor.is_cut:
            raise Malformed
        elif not syntax.closing:
            yield from self._expect_end_of_output()

    def _read_list(self) -> Reading[None]:
        cursor = self._cursor
        yield from cursor.expect(b"[")
        while True:
            yield from self._read_envelope()
            self._end()
            if not (yield from cursor.accept(b",")):
                break
        if (yield from cursor.accept(b"]")):
            yield from self._read_closing()

    def _read_envelope(self) -> Reading[None]:
        """A JSON object with the name and the arguments, in either order."""
        cursor, keys, has_arguments = self._cursor, self._syntax.envelope, False
        yield from cursor.expect(b"{")
        while True:
            key = yield from read_value(cursor)
            yield from cursor.expect(b":")
            if key == keys.name and self._name is None:
                self._choose((yield from read_value(cursor)))
            elif key in keys.arguments and not has_arguments:
                yield from self._read_arguments()
                has_arguments = True
            elif key in keys.others:
                yield from read_value(cursor)
            else:
                raise Malformed
            if has_arguments:
                self._announce()
            if not (yield from cursor.accept(b",")):
                break
        yield from cursor.expect(b"}")
        if self._name is None:
            raise Malformed

    def _read_arguments(self) -> Reading[None]:
        cursor = self._cursor
        if (yield from cursor.peek()) == b"{":
            cursor.copy = self._unsent
            yield from pass_object(cursor, 1, self._announce)
            cursor.copy = None
            return
        # Some models write null for no arguments, or a string with the JSON in it, as OpenAI's API does.
        value = yield from read_value(cursor)
        text = b"{}" if value is None else value.strip().encode() if isinstance(value, str) else b""
        if not (text.startswith(b"{") and is_json(text)):
            raise Malformed
        self._unsent += text

    def _read_closing(self) -> Reading[None]:
        """The end of the output will do instead, as it must where the marker is itself an EOS."""
        cursor, syntax = self._cursor, self._syntax
        if syntax.closing:
            yield from cursor.peek()
            closing = yield from cursor.take(syntax.closing_pattern, may_grow=syntax.closing.may_grow)
            if not (closing or syntax.may_omit_closing):
                yield from self._expect_end_of_output()

    def _expect_end_of_output(self) -> Reading[None]:
        if (yield from self._cursor.peek()) or self._cursor.is_cut:
            raise Malformed

    def _choose(self, name: object) -> Tool | None:
        """A call of a tool that was not offered is for the client to refuse, if it is surely a call."""
        if not (isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and name.isprintable()):
            raise Malformed
        tools, folded = self._tools, name.casefold()
        tool = tools.get(name) or next((tools[each] for each in tools if each.casefold() == folded), None)
        is_sure = tools and self._syntax.is_marked and self._otherwise is Role.ANSWER
        if tool is None and not (is_sure and _NAME.fullmatch(name)):
            raise Malformed
        self._name = name
        return tool

    def _announce(self) -> None:
        if self._name is not None and not self._announced:
            self._announced = True
            self._settle(Role.CALL)
            self._verdicts.append((Role.CALL_START, self._name.encode()))

    def _send(self) -> None:
        if self._announced:
            self._settle(Role.CALL)
            if self._unsent:
                self._verdicts.append((Role.CALL_ARGUMENTS, bytes(self._unsent)))
                self._unsent.clear()

    def _end(self) -> None:
        if not (self._announced or self._unsent):
            self._unsent += b"{}"
        self._announce()
        self._send()
        self._verdicts.append((Role.CALL_END, b""))
        self._start, self._name, self._announced = self._settled, None, False

    def _give_up(self) -> None:
        """What was read is not searched for calls again, which keeps the time linear."""
        self.failed = True
        cursor = self._cursor
        if self._announced and cursor.is_cut:
            cursor.position = len(cursor.data)
            self._send()
            return
        if self._announced:
            self._send()
            self._verdicts.append((Role.CALL_BROKEN, b""))
            self._settled = self._start
        cursor.position = max(cursor.position, self._opening_end)
        self._settle(self._otherwise)

    def _settle(self, role: Role) -> None:
        if length := self._cursor.position - self._settled:
            self._verdicts.append((role, length))
            self._settled += length
