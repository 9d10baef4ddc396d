"""A response template as a graph of regions."""

from dataclasses import dataclass, field
from typing import Any

from tokenbus_protocol.formats.call_syntax import CallSyntax
from tokenbus_protocol.formats.marker import Marker, compile_pattern
from tokenbus_protocol.formats.reading.roles import Role
from tokenbus_protocol.formats.template import ResponseTemplate


@dataclass(frozen=True)
class Exit:
    marker: Marker
    # The role of the marker's own bytes.
    role: Role
    target: "Region"
    # If the marker opens a call: how to read it, and the region that goes on if it is malformed.
    call: "tuple[CallSyntax, Region] | None" = None


@dataclass(eq=False)
class Region:
    # The role of its text. For a gap, that of its whitespace if no marker follows.
    role: Role
    # The role of the whitespace at its edges.
    padding: Role = Role.SEPARATOR
    # Makes it a gap: one that holds only whitespace, and that any unmarked text leaves for this region.
    otherwise: "Region | None" = None
    exits: list[Exit] = field(default_factory=list)
    # Matches any exit, in a group named for its place in `exits`.
    pattern: Any = None

    def leave_by(self, marker: Marker | None, role: Role, target: "Region") -> None:
        if marker is not None:
            self.add(Exit(marker, role, target))

    def add(self, way: Exit) -> None:
        self.exits.append(way)
        groups = [f"(?P<exit{place}>{each.marker.pattern})" for place, each in enumerate(self.exits)]
        self.pattern = compile_pattern("|".join(groups).encode())

    def exit_of(self, match: Any) -> Exit:
        # Not `lastgroup`, which goes wrong where markers share the name of a group.
        return next(way for place, way in enumerate(self.exits) if match.start(f"exit{place}") >= 0)


class ResponseFormat:
    """Reasoning can open only where the turn begins, unless the answer has markers too, as channels do."""

    def __init__(self, template: ResponseTemplate) -> None:
        self.template = template
        opening, anchor = template.reasoning_opening, template.anchor
        self.answer = after_malformed = Region(Role.ANSWER)
        self.start = Region(Role.ANSWER, otherwise=self.answer)
        between = Region(Role.SEPARATOR, otherwise=self.answer)
        reasoning = Region(Role.REASONING, padding=Role.REASONING_FRAME)
        reasoning.leave_by(template.reasoning_closing, Role.REASONING_FRAME, between)
        self.start.leave_by(opening, Role.REASONING_FRAME, reasoning)
        if template.answer_opening is not None:
            marked_answer = after_malformed = Region(Role.ANSWER)
            marked_answer.leave_by(template.answer_closing, Role.SEPARATOR, between)
            self.start.leave_by(template.answer_opening, Role.SEPARATOR, marked_answer)
            between.leave_by(template.answer_opening, Role.SEPARATOR, marked_answer)
            between.leave_by(opening, Role.REASONING_FRAME, reasoning)
            between.leave_by(anchor, Role.SEPARATOR, between)
        if not self.start.exits:
            self.start = self.answer
        self._markers = [
            way.marker for region in (self.start, between, reasoning, after_malformed) for way in region.exits
        ]
        for region in {self.start, between, self.answer, after_malformed}:
            for syntax in template.calls:
                region.add(Exit(syntax.opening, Role.CALL, between, (syntax, after_malformed)))
        # Models begin a call with their reasoning still open, and may close that afterwards.
        if early := [syntax for syntax in template.calls if syntax.writing and syntax.writing.trigger]:
            between.leave_by(template.reasoning_closing, Role.REASONING_FRAME, between)
        for syntax in early:
            reasoning.add(Exit(syntax.opening, Role.CALL, between, (syntax, reasoning)))

        self.last_anchor: Any = compile_pattern(anchor.pattern, reverse=True) if anchor else None
        self.last_opening: Any = _at_end(opening)
        self.last_closing: Any = _at_end(template.reasoning_closing)

    def mentions(self, token_text: str) -> bool:
        """Whether a marker of reasoning or of the answer is spelled with this special token."""
        return any(marker.mentions(token_text) for marker in self._markers)


def _at_end(marker: Marker | None) -> Any:
    return compile_pattern(f"(?:{marker.pattern})\\s*\\Z", reverse=True) if marker else None
