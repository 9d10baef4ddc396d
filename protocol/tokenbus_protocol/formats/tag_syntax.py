"""The patterns by which arguments are read that are written as tags."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from tokenbus_protocol.formats.marker import compile_pattern
from tokenbus_protocol.formats.writing import BLANK, Writing, markers_in, pattern_of

_VALUE_GROUP = re.compile(r"\(\?P<value>\.[*+]\?\)")
_KEY_GROUP = re.compile(r"\(\?P<key>[^()]*\)")


class TagSyntax:
    def __init__(
        self, opening: str, closing: str, endings: Sequence[str], sequel: str, writing: Writing | None
    ) -> None:
        """`endings` close the call, and only the first must be there. `sequel` may follow a call."""
        self.opening = _compiled(opening)
        self.closing = _compiled(closing)
        # Every place at which a value might end.
        self.landmark = _compiled(rf"(?:{closing})|\n?(?:{opening}|{endings[0]})")
        self.any_tag = _compiled(f"(?P<closing>{closing})|{opening}")
        self.next_opening = _compiled(f"{BLANK}(?P<tag>{opening})")
        self.next_endings = [_compiled(f"{BLANK}(?:{ending})") for ending in endings]
        self.next_call = _compiled(rf"{BLANK}(?:{sequel}|\Z)")
        self.has_own_lines = writing is None or writing.argument_end.endswith("\n")
        types = writing.types if writing else {}
        # The {type} that shows a value to be a string, if there is one.
        self.string_type = (
            types["string"].encode() if len(set(types.values())) > 1 and "string" in types else None
        )

    @staticmethod
    def spelled(writing: Writing, sequel: str) -> "TagSyntax":
        opening, closing = writing.argument, writing.argument_end
        padded = pattern_of(opening) + _optional(opening[len(opening.rstrip()) :])
        padding = _optional(closing[: len(closing) - len(closing.lstrip())])
        places = zip_longest(*map(markers_in, writing.ends))
        endings = ["|".join(map(pattern_of, dict.fromkeys(filter(None, place)))) for place in places]
        return TagSyntax(padded, padding + pattern_of(closing), endings, sequel, writing)


def halves_of(tag_pattern: object) -> tuple[str, str]:
    """What Hugging Face's `tag_pattern` has before and after the value."""
    halves = _VALUE_GROUP.split(str(tag_pattern))
    if len(halves) != 2 or "(?P<key>" not in halves[0] or not halves[1]:
        raise ValueError("`tag_pattern` must have a group called `key`, then `(?P<value>.*?)`, then an end")
    return halves[0], halves[1]


def spelling_of(pattern: str) -> str | None:
    """Text that the pattern matches, with a hole for its key. None if it is more than text and whitespace."""
    text = re.sub(r"\\n\??|\\s[*?]", "\n", _KEY_GROUP.sub("\0", pattern))
    if re.search(r"\\\w|[.^$*+?{}\[\]()|]", re.sub(r"\\\W", "", text)):
        return None
    return re.sub(r"\\(\W)", r"\1", text).replace("\0", "{key}")


def _optional(text: str) -> str:
    return f"(?:{re.escape(text)})?" if text else ""


def _compiled(pattern: str) -> Any:
    return compile_pattern(pattern.encode())
