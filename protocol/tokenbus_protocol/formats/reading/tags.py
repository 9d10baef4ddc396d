"""Turns arguments that are written as tags into JSON as they arrive.

Nothing in a value is escaped, so a tag in it ends the value only if what follows bears that out.
"""

from collections.abc import Callable
from typing import Any

from tokenbus_protocol.formats.reading.cursor import LONGEST_MARKER, Cursor, Malformed, Reading
from tokenbus_protocol.formats.reading.json_text import escape
from tokenbus_protocol.formats.reading.tag_values import Properties, ValueType
from tokenbus_protocol.formats.tag_syntax import TagSyntax

# Looking ahead gives up after so many more unclosed tags, which keeps the time linear.
_MOST_UNCLOSED = 8


class TagReader:
    def __init__(
        self, syntax: TagSyntax, cursor: Cursor, json: bytearray, parameters: dict[str, Any]
    ) -> None:
        self._syntax, self._cursor, self._json = syntax, cursor, json
        self._properties = Properties(parameters)
        self._seen: set[str] = set()
        # Where looking ahead last found a value's own closing tag.
        self._closed_at = 0

    def read(self, after_key: Callable[[], None]) -> Reading[None]:
        """The arguments, and the markers that close the call."""
        syntax, cursor, json = self._syntax, self._cursor, self._json
        while (yield from cursor.peek()) and (tag := (yield from cursor.take(syntax.opening, may_grow=True))):
            key = _key_of(tag)
            json += b'%s"%s": ' % (b", " if self._seen else b"{", escape(key.encode()))
            self._seen.add(key)
            after_key()
            is_string = tag.groupdict().get("type") == syntax.string_type if syntax.string_type else None
            yield from self._read_value(self._properties.type_of(key, is_string))
        if (yield from cursor.take(syntax.next_endings[0])):
            for ending in syntax.next_endings[1:]:
                yield from cursor.take(ending)
        elif (yield from cursor.peek()) or cursor.is_cut or not self._seen:
            raise Malformed
        json += b"}" if self._seen else b"{}"

    def _read_value(self, value_type: ValueType) -> Reading[None]:
        syntax, cursor, start = self._syntax, self._cursor, self._cursor.position
        is_streamed = value_type.is_free_text
        self._json += b'"' * is_streamed
        # How many tags the value itself has opened.
        depth = 0
        while True:
            found = syntax.landmark.search(cursor.data, cursor.position, partial=not cursor.final)
            if found is None or found.partial:
                certain = found.start() if found else len(cursor.data)
                self._pass_text(max(certain, len(cursor.data) - LONGEST_MARKER), is_streamed)
                if cursor.final:
                    raise Malformed
                yield
                continue
            self._pass_text(end := found.start(), is_streamed)
            if closing := (yield from cursor.look(syntax.closing)):
                if (yield from self._closes(closing.end(), depth)):
                    cursor.move_to(closing.end())
                    break
                depth = max(depth - 1, 0)
            elif opening := (yield from cursor.look(syntax.next_opening)):
                is_placed = not syntax.has_own_lines or cursor.data[opening.start("tag") - 1] == ord("\n")
                may_be_next = not depth and is_placed and self._is_awaited(opening)
                if may_be_next and (yield from self._stays_open(end, 1)):
                    break
                depth += 1
            elif (yield from self._ends_call(end)) and (yield from self._stays_open(end, depth + 1)):
                break
            self._pass_text(end + 1 + (cursor.data[end] == ord("\n")), is_streamed)
        self._json += b'"' if is_streamed else value_type.to_json(bytes(cursor.data[start:end]))

    def _pass_text(self, end: int, is_streamed: bool) -> None:
        cursor = self._cursor
        if is_streamed:
            self._json += escape(bytes(cursor.data[cursor.position : end]))
        cursor.move_to(end)

    def _closes(self, at: int, depth: int) -> Reading[bool]:
        """Whether the closing tag before `at` is the value's own."""
        syntax, cursor = self._syntax, self._cursor
        if opening := (yield from cursor.look(syntax.next_opening, at=at)):
            return not depth or (self._is_awaited(opening) and (yield from self._stays_open(at, depth)))
        if depth:
            return (yield from self._ends_call(at)) and (yield from self._stays_open(at, depth))
        if (yield from cursor.look(syntax.next_endings[0], at=at)):
            return True
        # The output may have ended on its way to the next marker.
        markers = (syntax.next_opening, syntax.next_endings[0])
        return cursor.final and any(marker.match(cursor.data, at, partial=True) for marker in markers)

    def _ends_call(self, at: int) -> Reading[bool]:
        """Whether the call's end is there, and after it another call or nothing."""
        syntax, cursor = self._syntax, self._cursor
        for ending in syntax.next_endings:
            if found := (yield from cursor.look(ending, at=at)):
                at = found.end()
            elif ending is syntax.next_endings[0]:
                return False
        sequel = yield from cursor.look(syntax.next_call, at=at, may_grow=True)
        return bool(sequel) and bool(sequel[0].strip() or not cursor.is_cut)

    def _stays_open(self, at: int, open_tags: int) -> Reading[bool]:
        """Whether the rest of the output never closes the tags that are open, so that one was dropped."""
        cursor, most = self._cursor, open_tags + _MOST_UNCLOSED
        while self._closed_at <= at and open_tags < most:
            found = self._syntax.any_tag.search(cursor.data, at, partial=not cursor.final)
            if found is not None and not found.partial:
                at = max(found.end(), at + 1)
                open_tags += 1 if found["closing"] is None else -1
                if not open_tags:
                    self._closed_at = at
                    return False
            elif cursor.is_cut:
                raise Malformed
            elif cursor.final:
                break
            else:
                at = max(found.start() if found else len(cursor.data), len(cursor.data) - LONGEST_MARKER)
                yield
        return self._closed_at <= at

    def _is_awaited(self, opening: Any) -> bool:
        key = _key_of(opening)
        return key in self._properties.declared and key not in self._seen


def _key_of(opening: Any) -> str:
    return bytes(opening["key"]).strip().decode(errors="replace")
