"""The parts of a structural tag."""

from collections.abc import Iterable
from typing import Any

import orjson

from tokenbus_frontend.request.meter import spend

Tag = dict[str, Any]
# Bounded, since a model that must not write prose may write whitespace for ever instead.
BLANK: Tag = {"type": "regex", "pattern": r"[ \n]{0,4}"}
# Between calls and arguments, where templates indent as they please.
GAP: Tag = {"type": "regex", "pattern": r"[ \n]{0,8}"}


def text(value: str) -> Tag:
    return (
        {"type": "const_string", "value": value} if value else {"type": "grammar", "grammar": 'root ::= ""'}
    )


def written_size(tag: Any, sizes: dict[int, int]) -> int:
    """About as JSON, which repeats a part wherever it is used. `sizes` keeps those of the parts."""
    if (size := sizes.get(id(tag))) is None:
        spend()
        match tag:
            case {"elements": list(parts)} | {"rules": list(parts)} | list(parts):
                size = 32 + sum([written_size(part, sizes) for part in parts])
            case {"type": "optional" | "star", "content": part}:
                size = 32 + written_size(part, sizes)
            case _:
                size = len(orjson.dumps(tag))
        sizes[id(tag)] = size
    return size


def sequence(*parts: Tag | str) -> Tag:
    elements = [text(part) if isinstance(part, str) else part for part in parts if part]
    return {"type": "sequence", "elements": elements} if len(elements) > 1 else (elements or [text("")])[0]


def one_of(parts: Iterable[Tag | str]) -> Tag:
    elements = [text(part) if isinstance(part, str) else part for part in parts]
    return elements[0] if len(elements) == 1 else {"type": "or", "elements": elements}


def optional(part: Tag) -> Tag:
    return {"type": "optional", "content": part}


def repeated(part: Tag) -> Tag:
    return {"type": "star", "content": part}


def anything_until(ends: Iterable[str], excludes: Iterable[str] = ()) -> Tag:
    content = {"type": "any_text", "excludes": list(excludes)}
    return {"type": "tag", "begin": "", "content": content, "end": list(ends)}
