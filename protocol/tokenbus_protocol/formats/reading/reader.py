"""Reads what follows a call's opening marker, and gives the splitter's verdicts on it."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from tokenbus_protocol.formats.call_syntax import CallSyntax
from tokenbus_protocol.formats.marker import compile_pattern
from tokenbus_protocol.formats.reading.cursor import LONGEST_MARKER, Cursor, Malformed, Reading
from tokenbus_protocol.formats.reading.json_text import is_json, pass_object, read_value
from tokenbus_protocol.formats.reading.roles import Role, Verdict
from tokenbus_protocol.formats.reading.tag_values import ValueType, escape
from tokenbus_protocol.formats.schemas import Tool

_CLOSING_TAG = compile_pattern(rb"</\w{1,64}>")


class CallReader:
    """A call is announced once its name and the start of its arguments are valid. Until then it is held."""

    def __init__(
        self, syntax: CallSyntax, tools: Mapping[str, Tool], verdicts: deque[Verdict], blank: int, match: Any
    ) -> None:
        """`match` is the opening marker, and `blank` the length of the undecided whitespace before it."""
        self.failed = False
        self._syntax, self._tools, self._verdicts = syntax, tools, verdicts
        self._cursor = cursor = Cursor()
        cursor.data += b" " * blank + match[0]
        self._opening_end = len(cursor.data)
        cursor.position = blank if syntax.open_is_content else self._opening_end
        # Where the current call's text starts, and how far the verdicts have come.
        self._start = self._settled = 0
        self._tool: Tool | None = None
        self._announced = False
        self._unsent = bytearray()
        self._cut = False
        self._reading = self._read(match.groupdict().get("name"))

    def push(self, data: bytes, *, final: bool, cut: bool) -> bytes | None:
        """The bytes that follow the call, or None while it goes on. `cut` says why they are final."""
        cursor = self._cursor
        cursor.data += data
        cursor.final, self._cut = final, cut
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
        if name is None:
            yield from self._read_envelope()
        else:
            self._choose(name.decode(errors="replace").strip())
            if syntax.tag_patterns:
                yield from self._read_tags(*syntax.tag_patterns)
            elif (yield from cursor.peek()) == b"{":
                yield from self._read_arguments()
            elif self._cut:
                raise Malformed
            elif not syntax.closing:
                yield from self._expect_end_of_output()
        yield from self._read_closing()
        self._end()
        if syntax.separator_pattern:
            yield from cursor.peek()
            yield from cursor.take(syntax.separator_pattern)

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
        cursor, has_arguments = self._cursor, False
        yield from cursor.expect(b"{")
        while True:
            key = yield from read_value(cursor)
            yield from cursor.expect(b":")
            if key == "name" and self._tool is None:
                self._choose((yield from read_value(cursor)))
            elif key in ("arguments", "parameters") and not has_arguments:
                yield from self._read_arguments()
                has_arguments = True
            elif key in ("id", "type"):
                yield from read_value(cursor)
            else:
                raise Malformed
            if has_arguments:
                self._announce()
            if not (yield from cursor.accept(b",")):
                break
        yield from cursor.expect(b"}")
        if self._tool is None:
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

    def _read_tags(self, opening: Any, closing: Any) -> Reading[None]:
        assert self._tool is not None
        cursor, unsent, before = self._cursor, self._unsent, b"{"
        while (yield from cursor.peek()) and (tag := (yield from cursor.take(opening, may_grow=True))):
            key = bytes(tag["key"]).strip()
            unsent += b'%s"%s": ' % (before, escape(key))
            before = b", "
            self._announce()
            value_type = ValueType.of(self._tool.parameters or {}, key.decode(errors="replace"))
            yield from self._read_tag_value(closing, value_type)
        # Only the call's closing marker or that of the name's tag shows that no argument is missing.
        is_closed = yield from cursor.look(self._syntax.closing_pattern)
        if not (is_closed or (yield from cursor.take(_CLOSING_TAG))):
            raise Malformed
        unsent += b"{}" if before == b"{" else b"}"

    def _read_tag_value(self, closing: Any, value_type: ValueType) -> Reading[None]:
        cursor, unsent, start = self._cursor, self._unsent, self._cursor.position
        quote = b'"' if value_type.is_free_text else b""
        unsent += quote
        while True:
            match = closing.search(cursor.data, cursor.position, partial=not cursor.final)
            end = match.start() if match else len(cursor.data)
            is_closed = match and not match.partial
            if not is_closed:
                end = max(end, len(cursor.data) - LONGEST_MARKER)
            if quote:
                unsent += escape(bytes(cursor.data[cursor.position : end]))
            cursor.move_to(match.end() if is_closed else end)
            if is_closed:
                break
            if cursor.final:
                raise Malformed
            yield
        unsent += quote or value_type.to_json(bytes(cursor.data[start:end]))

    def _read_closing(self) -> Reading[None]:
        """The end of the output will do instead, as it must where the marker is itself an EOS."""
        if closing := self._syntax.closing:
            yield from self._cursor.peek()
            if not (yield from self._cursor.take(self._syntax.closing_pattern, may_grow=closing.may_grow)):
                yield from self._expect_end_of_output()

    def _expect_end_of_output(self) -> Reading[None]:
        if (yield from self._cursor.peek()) or self._cut:
            raise Malformed

    def _choose(self, name: object) -> None:
        if not isinstance(name, str) or name not in self._tools:
            raise Malformed
        self._name, self._tool = name, self._tools[name]

    def _announce(self) -> None:
        if self._tool is not None and not self._announced:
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
        self._start, self._tool, self._announced = self._settled, None, False

    def _give_up(self) -> None:
        """What was read is not searched for calls again, which keeps the time linear."""
        self.failed = True
        cursor = self._cursor
        if self._announced and self._cut:
            cursor.position = len(cursor.data)
            self._send()
            return
        if self._announced:
            self._send()
            self._verdicts.append((Role.CALL_BROKEN, b""))
            self._settled = self._start
        cursor.position = max(cursor.position, self._opening_end)
        self._settle(Role.ANSWER)

    def _settle(self, role: Role) -> None:
        if length := self._cursor.position - self._settled:
            self._verdicts.append((role, length))
            self._settled += length
