"""What surrounds a call's arguments, as patterns to read it by, worked out from its spelling."""

import re
from dataclasses import dataclass

from tokenbus_protocol.formats.marker import Marker
from tokenbus_protocol.formats.writing import BLANK, Writing, is_distinct, lead_of, markers_in, pattern_of

_MEMBER = r'"([\w-]+)"\s*:\s*("[^"]*"|\{index\})'
# A head that opens a JSON object, in which the name is one member and the arguments are the next.
_ENVELOPE_HEAD = re.compile(rf'(.*?)\{{\s*((?:{_MEMBER}\s*,\s*)+)"(?P<arguments>[\w-]+)"\s*:\s*', re.DOTALL)
_ENVELOPE_END = re.compile(rf"(?:\s*,\s*{_MEMBER})*\s*\}}")


@dataclass(frozen=True)
class Envelope:
    """The keys of a call that is one JSON object."""

    name: str = "name"
    arguments: tuple[str, ...] = ("arguments", "parameters")
    others: tuple[str, ...] = ("id", "type")


class Frame:
    def __init__(self, writing: Writing) -> None:
        self._writing = writing
        # Without what the reader of the arguments takes itself: a JSON object's other members, Python's `)`.
        self._head, self._ends = writing.head, writing.ends or [""]
        self.envelope = Envelope()
        opened = _ENVELOPE_HEAD.fullmatch(self._head)
        if writing.codec == "json" and opened and "{name}" in opened[2]:
            self._take_envelope(opened)
        elif writing.codec == "python":
            self._ends = [end.removeprefix(")") for end in self._ends]
        self._is_named = "{name}" in self._head
        # The text that every first call starts with.
        self._lead = (writing.before + lead_of(self._head)).lstrip()
        self._followers = writing.argument[:1] + self._ends[0].strip()[:1]

    def _take_envelope(self, opened: re.Match[str]) -> None:
        closings = [closed for end in self._ends if (closed := _ENVELOPE_END.match(end))]
        if len(closings) < len(self._ends):
            raise ValueError("`write.end` must close the object that `write.begin` opens")
        members = dict(re.findall(_MEMBER, opened[2] + "".join(closed[0] for closed in closings)))
        name = next((key for key, value in members.items() if "{name}" in value), None)
        if name is None:
            raise ValueError("the object that `write.begin` opens has a key twice")
        usual = self.envelope
        self.envelope = Envelope(name, (opened["arguments"], *usual.arguments), (*members, *usual.others))
        self._head, self._ends = opened[1], [closed.string[closed.end() :] for closed in closings]

    @property
    def is_marked(self) -> bool:
        return is_distinct(self._lead)

    @property
    def is_bare_object(self) -> bool:
        return not (self._lead or self._is_named)

    @property
    def may_omit_closing(self) -> bool:
        return not all(map(str.strip, self._ends))

    def trigger(self) -> str | None:
        if self._writing.trigger is not None or not self.is_marked:
            return self._writing.trigger
        first = markers_in(self._writing.before.strip() or self._lead)[0]
        return first if is_distinct(first) else self._writing.before or self._lead

    def opening(self) -> Marker:
        """What starts the first call."""
        before = self._writing.before.strip()
        if self.is_bare_object:
            keys = "|".join(map(re.escape, (self.envelope.name, *self.envelope.arguments)))
            return Marker(rf'\{{{BLANK}"(?:{keys})"', ("{",), True)
        start = _sure_start(before or self._lead)
        if self._is_named and (inner := self._writing.inner_head):
            # Models forget the outer marker.
            outer = (self._writing.before + self._head).strip().removesuffix(inner)
            pattern = f"(?:{pattern_of(outer)}{BLANK})?{pattern_of(inner, self._followers)}"
            return Marker(pattern, (start, _sure_start(lead_of(inner))), True)
        return Marker((pattern_of(before) + BLANK if before else "") + self.head_pattern(), (start,), True)

    def head_pattern(self) -> str:
        """What starts any call, after `before`."""
        return pattern_of(self._head, self._followers) + ("" if self._is_named else BLANK + r"(?=\{)")

    def closing(self) -> Marker | None:
        ends = sorted(filter(None, map(str.strip, self._ends)), key=len, reverse=True)
        if not ends:
            return None
        return Marker("|".join(map(pattern_of, ends)), tuple(map(lead_of, ends)), len(ends) > 1)


def _sure_start(text: str) -> str:
    """Up to the first place where a model may put whitespace."""
    return markers_in(lead_of(text))[0].split(" ")[0] if lead_of(text).strip() else ""
