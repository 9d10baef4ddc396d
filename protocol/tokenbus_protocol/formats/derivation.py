"""Works a format out from where a chat template puts the samples. It is a guess until it is proved."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from tokenbus_protocol.formats.pieces import Pieces
from tokenbus_protocol.formats.rehearsal import ANSWER, HARD, IDS, NAME, PLAIN, THOUGHT, Call, Rehearsal
from tokenbus_protocol.formats.schemas import TYPE_NAMES
from tokenbus_protocol.formats.writing import Writing

[(_KEY, _VALUE)] = PLAIN.items()
_ARGUMENTS = "\0"
_JSON = re.compile(rf'\{{\s*"{_KEY}"\s*:\s*"{_VALUE}"\s*\}}')
_PYTHON = re.compile(rf"""(?<=\(){_KEY}\s*=\s*['"]{_VALUE}['"](?=\))""")
_GEMMA = re.compile(rf"\{{\s*{_KEY}\s*:\s*(\S+?){_VALUE}(\S+?)\s*\}}")
# With the characters before it.
_DIGIT = re.compile(r"(?<=(..))(?<![\d.])([012])(?![\w.])", re.DOTALL)


def derive_turns(rehearsal: Rehearsal) -> Iterator[tuple[dict[str, Any], str, str]]:
    """Descriptions of reasoning and answer, each with a reasoned and an answered turn to prove it by."""
    pieces, reasoned, answered = rehearsal.pieces, rehearsal.reasoned, rehearsal.answer
    before, _, after = (part.strip() for part in reasoned.partition(THOUGHT))
    if reasoned and not before:
        # Every turn starts inside the block, so its marker was taken for a part of the header.
        before = rehearsal.last_marker()
        reasoned, answered = before + reasoned, before * (THOUGHT in answered) + answered
    start, _, end = (part.strip() for part in answered.rpartition(THOUGHT)[2].partition(ANSWER))
    anchor = rehearsal.anchor.removesuffix(before).strip()
    if reasoned and THOUGHT in answered:
        header = pieces.of(anchor)
        for repeated in ("".join(header[first:]) for first in range(len(header))):
            closing, _, opening = start.partition(repeated)
            if closing and opening:
                ends = list(dict.fromkeys(filter(None, (closing, end))))
                yield _description(before, closing, repeated, opening, ends), reasoned, answered
        if not end:
            yield _description(before, start, anchor), reasoned, answered
    if reasoned:
        closing = "".join(pieces.solid(after)[:1])
        if len(closing) <= 2 and closing not in rehearsal.added_tokens:
            # Only the start of a marker, at which any reasoning might end.
            return
        opening = pieces.after(closing, pieces.after(before, start)).strip()
        yield _description(before, closing, "" if opening else anchor, opening, [end]), reasoned, answered
        return
    for opening, closing in _unshown_markers(rehearsal):
        turn = opening + THOUGHT + closing + ANSWER
        yield _description(opening, closing, anchor), turn, turn
    if start and end:
        yield _description("", "", "", start, [end]), "", answered


def _unshown_markers(rehearsal: Rehearsal) -> Iterator[tuple[str, str]]:
    """If a template prints no reasoning: by its thinking switch, or by what it cuts from old turns."""
    pieces, on, off = rehearsal.pieces, rehearsal.prompt(thinking=True), rehearsal.prompt(thinking=False)
    opened, closed = pieces.solid(pieces.after(off, on)), pieces.solid(pieces.after(on, off))
    markers = opened + closed if opened or len(closed) != 1 else pieces.solid(on)[-1:] + closed
    if closed and len(markers) == 2 and all(len(marker) > 2 and not marker.isalnum() for marker in markers):
        yield markers[0], markers[1]
    for closing in sorted(token for token in rehearsal.added_tokens if token in rehearsal.source):
        if "/" in closing and (opening := closing.replace("/", "", 1)) in rehearsal.added_tokens:
            past = rehearsal.past_turn(opening + THOUGHT + closing + ANSWER)
            if ANSWER in past and THOUGHT not in past:
                yield opening, closing


def _description(
    opening: str, closing: str, anchor: str, answer: str = "", answer_ends: Sequence[str] = ()
) -> dict[str, Any]:
    fields: dict[str, Any] = {"thinking": {"open": opening, "close": closing}} if opening else {}
    if answer:
        fields["content"] = {"open": answer} | ({"close": list(answer_ends)} if any(answer_ends) else {})
    return {"fields": fields} | ({"start_anchor": anchor} if anchor else {})


def derive_writing(render: Callable[[Sequence[Call]], str], pieces: Pieces) -> Writing | None:
    """`render` gives the text of a turn's calls."""
    one, two = _with_holes(render([(NAME, PLAIN)]), render([(NAME, PLAIN)] * 2))
    hard = render([(NAME, HARD)])
    if (found := _codec(one, hard, pieces)) is None:
        return None
    writing, arguments = found
    places = [hard.find(key) for key in sorted(HARD)]
    writing = replace(writing, sorts_keys=places == sorted(places) and min(places) >= 0)
    parts = arguments.sub(_ARGUMENTS, two).split(_ARGUMENTS)
    if len(parts) != 3:
        begin, _, end = arguments.sub(_ARGUMENTS, one).partition(_ARGUMENTS)
        return replace(writing, begin=begin, end=end)
    first, between, last = parts
    begin = pieces.common_end(first, between).lstrip()
    end = pieces.common_start(between.removesuffix(begin), last).rstrip()
    separator = between.removesuffix(begin).removeprefix(end)
    before, after = first.removesuffix(begin), last.removeprefix(end)
    return replace(writing, before=before, begin=begin, end=end, separator=separator, after=after)


def _with_holes(one: str, two: str) -> tuple[str, str]:
    """The texts of one call and of two. A digit is an index only if the second call has another there."""
    one, two = (re.sub("|".join(IDS), "{id}", text.replace(NAME, "{name}")) for text in (one, two))
    first = set(_DIGIT.findall(one))
    changed = {start for start, _ in set(_DIGIT.findall(two)) - first} & {start for start, _ in first}

    def hole(digit: re.Match[str]) -> str:
        return "{index}" if digit[1] in changed else digit[0]

    return _DIGIT.sub(hole, one), _DIGIT.sub(hole, two)


def _codec(one: str, hard: str, pieces: Pieces) -> tuple[Writing, re.Pattern[str]] | None:
    """A writing with only its codec, and the pattern of the plain sample's arguments."""
    if _JSON.search(one):
        return Writing(""), _JSON
    if _PYTHON.search(one):
        return Writing("", codec="python"), _PYTHON
    if quoted := _GEMMA.search(one):
        return Writing("", codec="gemma", quotes=(quoted[1], quoted[2])), _GEMMA
    return _tags(one, hard, pieces)


def _tags(one: str, hard: str, pieces: Pieces) -> tuple[Writing, re.Pattern[str]] | None:
    alone = re.search(f"(.*?){_KEY}(.*?){_VALUE}(.*)", one, re.DOTALL)
    pair = re.search(f"{_VALUE}(.*?)(?:{'|'.join(key for key in HARD if key != _KEY)})", hard, re.DOTALL)
    if not (alone and pair):
        return None
    head, middle, tail = alone.groups()
    between = pair[1].replace(_KEY, "{key}")
    closing = pieces.common_start(between, tail.replace(_KEY, "{key}"))
    # The next argument's marker may start as the call's end does.
    closing = closing[: closing.rfind("\n") + 1] if "\n" in closing.lstrip() else closing
    opening = between.removeprefix(closing)
    if not head.endswith(opening):
        return None
    text = f"{opening}{_KEY}{middle}{_VALUE}{closing.replace('{key}', _KEY)}"
    middle, types = _typed(middle, hard)
    writing = Writing(
        "", codec="tags", argument=f"{opening}{{key}}{middle}", argument_end=closing, types=types
    )
    return writing, re.compile(re.escape(text))


def _typed(middle: str, hard: str) -> tuple[str, dict[str, str]]:
    """What stands between a key and its value, with a hole for the word that differs by the value's type."""
    for word in re.finditer(r"\w+", middle):
        start, end = middle[: word.start()], middle[word.end() :]
        found = {
            TYPE_NAMES[type(value)]: match[1]
            for key, value in HARD.items()
            if (match := re.search(rf"{key}{re.escape(start)}(\w+){re.escape(end)}", hard))
        }
        if len(set(found.values())) > 1:
            return f"{start}{{type}}{end}", found
    return middle, {}
