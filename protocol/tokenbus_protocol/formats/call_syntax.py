"""One way of writing a tool call: a `tool_calls` field of a response template."""

import re
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tokenbus_protocol.formats.frame import Envelope, Frame
from tokenbus_protocol.formats.marker import Marker, compile_pattern
from tokenbus_protocol.formats.tag_syntax import TagSyntax, halves_of, spelling_of
from tokenbus_protocol.formats.writing import BLANK, markers_in, pattern_of
from tokenbus_protocol.formats.writing import Writing as Writing

T = TypeVar("T")


class _Extension(msgspec.Struct, forbid_unknown_fields=True):
    open_is_content: bool = False
    separator: str = ""
    write: Writing | None = None


@dataclass(frozen=True)
class CallSyntax:
    # With a group called `name`, the body is the arguments. Without, it is JSON with both.
    opening: Marker
    closing: Marker | None
    closing_pattern: Any
    # Whether the body is a JSON array of calls.
    is_list: bool
    # For arguments written as tags: what precedes a value, with a group called `key`, and what ends it.
    tag_patterns: tuple[Any, Any] | None
    # Whether what `opening` matches is already part of the body.
    open_is_content: bool
    # What may follow a call and mean nothing.
    separator_pattern: Any
    writing: Writing | None
    tags: TagSyntax | None = None
    is_python: bool = False
    # For Gemma's codec: what opens and what closes a string.
    quotes: tuple[str, str] | None = None
    envelope: Envelope = field(default_factory=Envelope)
    # If calls share a section: what starts each later one, and the markers that end the section.
    head_pattern: Any = None
    section_endings: tuple[Any, ...] = ()
    # Whether only a call opens so. If not, it must name a tool that was offered.
    is_marked: bool = True
    may_omit_closing: bool = False

    @staticmethod
    def read(spec: dict[str, Any]) -> "CallSyntax":
        extension = _converted(spec.get("tokenbus", {}), _Extension, "tokenbus")
        if "write" in spec:
            return _from_writing(_converted(spec["write"], Writing, "write"))
        return _from_markers(spec, extension)

    def mentions(self, token_text: str) -> bool:
        texts = [pattern.pattern.decode().replace("\\", "") for pattern in self.tag_patterns or ()]
        texts += self.quotes or ()
        if (writing := self.writing) is not None:
            texts += [writing.before, writing.begin, *writing.ends, writing.separator or "", writing.after]
        markers = filter(None, (self.opening, self.closing))
        return any(one.mentions(token_text) for one in markers) or any(token_text in one for one in texts)


def _from_writing(writing: Writing) -> CallSyntax:
    writing.check()
    frame = Frame(writing)
    writing = replace(writing, trigger=frame.trigger())
    opening, closing = frame.opening(), frame.closing()
    section_endings = [pattern_of(marker) for marker in markers_in(writing.after)]
    sequel = "|".join([opening.pattern, *section_endings[:1]])
    tags = TagSyntax.spelled(writing, sequel) if writing.codec == "tags" else None
    separator = (writing.separator or "").strip()
    return CallSyntax(
        opening=opening,
        closing=closing,
        closing_pattern=closing and _compiled(closing.pattern),
        may_omit_closing=frame.may_omit_closing,
        is_list=False,
        tag_patterns=(tags.opening, tags.closing) if tags else None,
        open_is_content=frame.is_bare_object,
        separator_pattern=_compiled(pattern_of(separator)) if separator else None,
        writing=writing,
        tags=tags,
        is_python=writing.codec == "python",
        quotes=writing.quotes if writing.codec == "gemma" else None,
        envelope=frame.envelope,
        head_pattern=_compiled(frame.head_pattern()) if writing.before.strip() else None,
        section_endings=tuple(map(_compiled, section_endings)),
        is_marked=frame.is_marked,
    )


def _from_markers(spec: dict[str, Any], extension: _Extension) -> CallSyntax:
    """Hugging Face's own form, which says how to read and not how to write."""
    opening, closing = Marker.read(spec, "open"), Marker.read(spec, "close")
    if opening is None:
        raise ValueError("a tool call needs `write`, `open` or `open_pattern`")
    is_named, is_list = "(?P<name>" in opening.pattern, bool(spec.get("transform_each"))
    content, arguments = spec.get("content"), spec.get("content_args", {})
    if not isinstance(arguments, dict):
        raise ValueError("`content_args` must be an object")
    if content not in ("json", "xml-inline"):
        raise ValueError(f"a tool call's `content` must be 'json' or 'xml-inline', not {content!r}")
    writing, tags, quotes = extension.write, None, None
    if writing is not None:
        writing.check()
    if content == "xml-inline":
        halves = halves_of(arguments.get("tag_pattern"))
        if not (is_named and closing):
            raise ValueError("`xml-inline` needs `close`, and a group called `name` in `open_pattern`")
        end_markers = markers_in("".join(writing.ends[:1])) if writing else []
        inner = pattern_of(end_markers[0]) if end_markers else None
        first = f"{inner}|{closing.pattern}" if inner else rf"(?:</\w{{1,64}}>{BLANK})?(?:{closing.pattern})"
        writing = writing and _with_tags(writing, *halves)
        tags = TagSyntax(*halves, [first, closing.pattern], opening.pattern, writing)
    elif arguments.get("unquoted_keys") or arguments.get("string_delims"):
        delimiters = _converted(arguments.get("string_delims") or [], list[tuple[str, str]], "string_delims")
        if not is_named or len(delimiters) > 1 or not all(map(all, delimiters)):
            raise ValueError(
                "`unquoted_keys` and `string_delims` need a group called `name`, and one pair at most"
            )
        quotes = delimiters[0] if delimiters else ('"', '"')
        writing = writing and replace(writing, codec="gemma", quotes=quotes)
    elif writing is None and opening.literals and not (is_list or extension.open_is_content):
        first, end = opening.literals[0], "".join(closing.literals[:1]) if closing else ""
        if end or not closing:
            writing = Writing(first + '{"name": "{name}", "arguments": ', "}" + end, "\n", trigger=first)
    return CallSyntax(
        opening,
        closing,
        closing and _compiled(closing.pattern),
        is_list,
        (tags.opening, tags.closing) if tags else None,
        extension.open_is_content,
        _compiled(re.escape(extension.separator)) if extension.separator else None,
        writing,
        tags,
        quotes=quotes,
        is_marked=not extension.open_is_content,
    )


def _with_tags(writing: Writing, opening: str, closing: str) -> Writing | None:
    if writing.codec == "tags":
        return writing
    argument, argument_end = spelling_of(opening), spelling_of(closing)
    if argument is None or argument_end is None:
        return None
    return replace(writing, codec="tags", argument=argument, argument_end=argument_end + "\n")


def _converted(value: object, kind: type[T], key: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"`{key}`: {error}") from None


def _compiled(pattern: str) -> Any:
    return compile_pattern(pattern.encode())
