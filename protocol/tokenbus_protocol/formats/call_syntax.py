"""One way of writing a tool call: a `tool_calls` field of a response template."""

import re
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tokenbus_protocol.formats.marker import Marker, compile_pattern
from tokenbus_protocol.formats.tag_syntax import TagSyntax, halves_of, spelling_of
from tokenbus_protocol.formats.writing import BLANK, is_distinct, lead_of, markers_in, pattern_of
from tokenbus_protocol.formats.writing import Writing as Writing

T = TypeVar("T")

_MEMBER = r'"([\w-]+)"\s*:\s*("[^"]*"|\{index\})'
# A head that opens a JSON object, in which the name is one member and the arguments are the next.
_ENVELOPE_HEAD = re.compile(rf'(.*?)\{{\s*((?:{_MEMBER}\s*,\s*)+)"(?P<arguments>[\w-]+)"\s*:\s*', re.DOTALL)
_ENVELOPE_END = re.compile(rf"(?:\s*,\s*{_MEMBER})*\s*\}}")


class _Extension(msgspec.Struct, forbid_unknown_fields=True):
    open_is_content: bool = False
    separator: str = ""
    write: Writing | None = None


@dataclass(frozen=True)
class Envelope:
    """The keys of a call that is one JSON object."""

    name: str = "name"
    arguments: tuple[str, ...] = ("arguments", "parameters")
    others: tuple[str, ...] = ("id", "type")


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
    envelope: Envelope = Envelope()
    # If calls share a section: what starts each later one, and the markers that end the section.
    head_pattern: Any = None
    section_endings: tuple[Any, ...] = ()
    # Whether only a call opens so. If not, it must name a tool that was offered.
    is_marked: bool = True

    @staticmethod
    def read(spec: dict[str, Any]) -> "CallSyntax":
        if "write" in spec:
            return _from_writing(_converted(spec["write"], Writing, "write"))
        return _from_markers(spec, _converted(spec.get("tokenbus", {}), _Extension, "tokenbus"))

    def mentions(self, token_text: str) -> bool:
        texts = [pattern.pattern.decode().replace("\\", "") for pattern in self.tag_patterns or ()]
        texts += self.quotes or ()
        if (writing := self.writing) is not None:
            texts += [writing.before, writing.begin, *writing.ends, writing.separator or "", writing.after]
        markers = filter(None, (self.opening, self.closing))
        return any(one.mentions(token_text) for one in markers) or any(token_text in one for one in texts)


def _from_writing(writing: Writing) -> CallSyntax:
    writing.check()
    head, end, envelope = writing.head, writing.ends[0] if writing.ends else "", Envelope()
    if writing.codec == "json" and (opened := _ENVELOPE_HEAD.fullmatch(head)) and "{name}" in opened[2]:
        if (closed := _ENVELOPE_END.match(end)) is None:
            raise ValueError("`write.end` must close the object that `write.begin` opens")
        members = dict(re.findall(_MEMBER, opened[2] + closed[0]))
        name = next(key for key, value in members.items() if "{name}" in value)
        envelope = Envelope(name, (opened["arguments"], *envelope.arguments), (*members, *envelope.others))
        head, end = opened[1], end[closed.end() :]
    elif writing.codec == "python":
        end = end.removeprefix(")")
    is_named, lead = "{name}" in head, (writing.before + lead_of(head)).lstrip()
    if writing.trigger is None and is_distinct(lead):
        trigger = markers_in(writing.before.strip() or lead)[0]
        writing = replace(writing, trigger=trigger if is_distinct(trigger) else writing.before or lead)

    followers = writing.argument[:1] + end.strip()[:1]
    later_head = pattern_of(head, followers) + ("" if is_named else BLANK + r"(?=\{)")
    section = pattern_of(writing.before) + BLANK if writing.before.strip() else ""
    beginnings: tuple[str, ...] = (lead,)
    if not (lead or is_named):
        keys = "|".join(map(re.escape, (envelope.name, *envelope.arguments)))
        first_head, beginnings = rf'\{{{BLANK}"(?:{keys})"', ("{",)
    elif inner := _unwrapped(writing, head):
        # Models forget the outer marker.
        outer = (writing.before + head).strip().removesuffix(inner)
        first_head = f"(?:{pattern_of(outer)}{BLANK})?{pattern_of(inner, followers)}"
        beginnings = (lead, lead_of(inner))
    else:
        first_head = section + later_head
    endings = [pattern_of(marker) for marker in markers_in(writing.after)]
    sequel = "|".join([first_head, *endings[:1]])
    tags = TagSyntax.spelled(writing, sequel) if writing.codec == "tags" else None
    closing = Marker(pattern_of(end), (lead_of(end.strip()),), False) if end.strip() else None
    separator = (writing.separator or "").strip()
    return CallSyntax(
        # Whitespace may stand anywhere after a marker's first character.
        Marker(first_head, tuple(_sure_start(each) for each in beginnings), True),
        closing,
        closing and _compiled(closing.pattern),
        False,
        (tags.opening, tags.closing) if tags else None,
        not (lead or is_named),
        _compiled(pattern_of(separator)) if separator else None,
        writing,
        tags,
        writing.codec == "python",
        writing.quotes if writing.codec == "gemma" else None,
        envelope,
        _compiled(later_head) if section else None,
        tuple(map(_compiled, endings)),
        is_distinct(lead),
    )


def _unwrapped(writing: Writing, head: str) -> str | None:
    """The part of a call's start from the marker that has its name, if that alone shows a call."""
    head = head.strip()
    inner = head if writing.before.strip() else head.partition("\n")[2].strip()
    is_apart = "{name}" in inner and is_distinct(lead_of(inner))
    return inner if is_apart and (writing.before.strip() or writing.codec == "tags") else None


def _sure_start(text: str) -> str:
    return markers_in(text)[0].split(" ")[0] if text.strip() else ""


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
        inner = pattern_of(markers_in(writing.ends[0])[0]) if writing and any(writing.ends[:1]) else None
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
