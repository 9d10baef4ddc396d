"""How a model spells its calls: text with holes. Grammars force it, and the patterns to read it follow."""

import re
from typing import Literal

import msgspec

HOLE = re.compile(r"\{(name|id|index|key|type)\}")
BLANK = r"\s{0,32}"
# Where a model may leave a marker out, or put whitespace.
_BETWEEN_MARKERS = re.compile(r"\s*\n\s*|(?<=[>\]])(?=[<\[])")
_HOLE_PATTERNS = {"id": r"[\w-]{0,64}", "index": r"\d{1,6}", "type": r"\w{0,16}"}
# Keys such as `ids[]` come from web APIs.
_WORD_CHARACTERS = {"name": r'[^\n"<>()\[\]{}]', "key": r'[^\n"<>]'}


class Writing(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """`before`, calls with `separator` between them, then `after`."""

    # What comes before a call's arguments. It has the hole {name}, or NAME, and may have {id} and {index}.
    begin: str
    # What follows the arguments: any one of these.
    end: str | list[str] = ""
    # None if the model makes one call at a time.
    separator: str | None = None
    before: str = ""
    after: str = ""
    # The start of this spelling, if free text never has it by chance.
    trigger: str | None = None
    codec: Literal["json", "tags", "python", "gemma"] = "json"
    # For tags: what precedes a value, with the hole {key} and perhaps {type}, and what follows it.
    argument: str = ""
    argument_end: str = ""
    # What fills {type}, by JSON's name for the value's type.
    types: dict[str, str] = {}
    # For Gemma's codec: what opens and what closes a string.
    quotes: tuple[str, str] | None = None
    sorts_keys: bool = False

    @property
    def head(self) -> str:
        return self.begin if "{name}" in self.begin else self.begin.replace("NAME", "{name}")

    @property
    def ends(self) -> list[str]:
        return [self.end] if isinstance(self.end, str) else self.end

    @property
    def inner_head(self) -> str:
        """`head` from the marker that has the name, if that shows a call without the outer one. Else ""."""
        head, has_section = self.head.strip(), bool(self.before.strip())
        inner = head if has_section else head.partition("\n")[2].strip()
        is_apart = "{name}" in inner and is_distinct(lead_of(inner))
        return inner if is_apart and (has_section or self.codec == "tags") else ""

    def check(self) -> None:
        if "{name}" not in self.head:
            raise ValueError("`write.begin` must have {name} or NAME in it")
        if self.trigger and not (self.before or lead_of(self.head)).startswith(self.trigger):
            raise ValueError("`write.before`, or else `write.begin`, must start with `write.trigger`")
        if self.codec == "tags" and not (
            "{key}" in self.argument and self.argument_end.strip() and all(map(str.strip, self.ends or [""]))
        ):
            raise ValueError(
                "tags need `write.argument` with {key} in it, `write.argument_end` and `write.end`"
            )
        if self.codec == "python" and not (
            self.head.endswith("(") and all(end.startswith(")") for end in self.ends or [""])
        ):
            raise ValueError(
                "Python's calls need a `write.begin` that ends in ( and a `write.end` that starts with )"
            )
        if self.codec == "gemma" and not (self.quotes and all(self.quotes)):
            raise ValueError("Gemma's codec needs `write.quotes`")


def lead_of(spelling: str) -> str:
    """The text before its first hole."""
    return HOLE.split(spelling)[0]


def markers_in(spelling: str) -> list[str]:
    return [marker for marker in _BETWEEN_MARKERS.split(spelling.strip()) if marker]


def is_distinct(text: str) -> bool:
    """Whether prose would not have it by chance."""
    return len(text.strip(" \n[{(")) >= 4 or not text.isascii()


def pattern_of(spelling: str, followers: str = "") -> str:
    """Lenient about whitespace. `followers` are the characters that end a name in the last place."""
    parts, pattern = HOLE.split(spelling.strip()), ""
    for place, part in enumerate(parts):
        if place % 2 == 0:
            pattern += BLANK.join(map(_words_pattern, _BETWEEN_MARKERS.split(part)))
            continue
        following = parts[place + 1].lstrip()[:1] or followers
        hole = _HOLE_PATTERNS.get(part) or _word_pattern(_WORD_CHARACTERS[part], following)
        pattern += f"(?P<{part}>{hole})"
    return pattern


def _word_pattern(character: str, following: str) -> str:
    # Not in the character's class, where each byte of a non-ASCII one would count by itself.
    stops = "".join(f"(?!{re.escape(stop)})" for stop in re.sub(r"[\w.:/ -]", "", following))
    return f"(?:{stops}{character}){{1,256}}"


def _words_pattern(text: str) -> str:
    return BLANK.join(map(re.escape, re.split(r" +", text)))
