"""Chooses a model's response format: the operator's, the catalogue's, the model's own, or a derived one.

A worker chooses, and puts the description on its card. So a frontend needs no catalogue of its own,
except for a worker of an earlier release, whose card has only names.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.formats.derivation import derive_turns, derive_writing
from tokenbus_protocol.formats.marker import compile_pattern
from tokenbus_protocol.formats.proof import reads_calls, reads_reasoning
from tokenbus_protocol.formats.rehearsal import HARD, NAME, OTHER_NAME, PLAIN, Call, Rehearsal
from tokenbus_protocol.formats.template import (
    Purpose,
    ResponseTemplate,
    built_in_sources,
    built_in_template,
    built_in_templates,
    detected_names,
    parts_of,
    readable,
)
from tokenbus_protocol.formats.writing import Writing

Source = dict[str, Any]


class Found(NamedTuple):
    source: Source
    # Where it comes from, and how far the chat template bears it out, in words for the operator.
    origin: str
    proof: str = "not proved"


_NOTHING = Found({"fields": {}}, "")


@dataclass(frozen=True)
class Choice:
    reasoning: Found
    calls: Found
    # As the template spells them, if the format reads them so.
    spelled_calls: Source

    def description(self, *, is_spelled: bool = True) -> Source:
        reasoning, calling = self.reasoning.source, self.spelled_calls if is_spelled else self.calls.source
        has_own_channels = _has_channels(calling) and not _has_channels(reasoning)
        turn = calling if has_own_channels else reasoning
        fields = parts_of(reasoning, "reasoning") | parts_of(turn, "answer") | parts_of(calling, "tool-call")
        return {key: turn[key] for key in turn if key.startswith("start_anchor")} | {"fields": fields}


def response_template_of(card: ModelCard, added_tokens: Set[str] = frozenset()) -> ResponseTemplate:
    """The card has the tokens too, so `added_tokens` is not needed."""
    return ResponseTemplate.read(readable(card.response_format or choose_format(card).description()))


def choose_format(card: ModelCard) -> Choice:
    """Raises ValueError if the card names a format that is unknown, or has one that is unusable."""
    rehearsal = Rehearsal(card)
    turns = _TurnProof(rehearsal)
    shown = turns.in_catalogue() or turns.derived() or turns.by_signs()
    proof = _CallProof(rehearsal, ResponseTemplate.read(shown.source))
    calls = _operators(card.tool_call_parser, card.tool_call_template, "tool-call") or proof.choose(card)
    reasoning = (
        _operators(card.reasoning_parser, card.reasoning_template, "reasoning") or turns.in_catalogue()
    )
    if reasoning is None and card.response_template is not None:
        reasoning = Found(readable(card.response_template), "the model's response_template")
    if reasoning is None:
        reasoning = calls if _has_channels(calls.source) else shown
    return Choice(turns.judged(reasoning), proof.judged(calls), proof.spelled(calls.source))


def _operators(name: str | None, source: Source | None, purpose: Purpose) -> Found | None:
    if source is not None:
        return Found(readable(source), f"the file of --{purpose}-parser")
    if not name or name in detected_names(purpose):
        return None
    built_in_template(name, purpose)
    return Found(built_in_sources()[name], f"--{purpose}-parser {name}")


def _catalogue(purpose: Purpose) -> Iterator[Found]:
    for name in built_in_templates(purpose):
        source = built_in_sources()[name]
        if name not in source.get("tokenbus", {}).get("aliases", ()):
            yield Found(source, f"{name} in the catalogue")


def _has_channels(source: Source) -> bool:
    return ResponseTemplate.read(source).answer_opening is not None


class _TurnProof:
    def __init__(self, rehearsal: Rehearsal) -> None:
        self._rehearsal = rehearsal
        self._guesses = list(derive_turns(rehearsal))
        # Families share markers, so those come first whose turns start as this model's do.
        self._known = sorted(_catalogue("reasoning"), key=lambda found: not self._has_anchor(found.source))

    def in_catalogue(self) -> Found | None:
        return next((found for found in self._known if self._holds(found.source)), None)

    def derived(self) -> Found | None:
        proved = (source for source, *turns in self._guesses if reads_reasoning(source, *turns))
        return next((Found(source, "derived from the chat template") for source in proved), None)

    def by_signs(self) -> Found:
        """For a template that shows no reasoning, yet has the markers, or whose vocabulary has them."""
        text, tokens = self._rehearsal.source, self._rehearsal.added_tokens
        for found in self._known:
            template = ResponseTemplate.read(found.source)
            markers = [
                one.literals[0] for one in (template.reasoning_opening, template.reasoning_closing) if one
            ]
            # A channel's closing marker is one that other families end their turns with.
            if any(marker in text for marker in markers[: 1 if template.answer_opening else 2]):
                return found
            if not template.answer_opening and tokens.issuperset(markers):
                return found
        return _NOTHING

    def judged(self, found: Found) -> Found:
        return found._replace(proof="proved") if self._holds(found.source) else found

    def _holds(self, source: Source) -> bool:
        return any(turns[0] and reads_reasoning(source, *turns) for _, *turns in self._guesses)

    def _has_anchor(self, source: Source) -> bool:
        anchor = ResponseTemplate.read(source).anchor
        return anchor is not None and any(literal in self._rehearsal.source for literal in anchor.literals)


class _CallProof:
    def __init__(self, rehearsal: Rehearsal, turn: ResponseTemplate) -> None:
        self._rehearsal = rehearsal
        markers = filter(None, (turn.reasoning_opening, turn.reasoning_closing))
        self._empty_reasoning = compile_pattern("".join(rf"\s*(?:{one.pattern})?" for one in markers))
        self._writing = derive_writing(self._render, rehearsal.pieces)
        self._hard, self._plain = self._samples(HARD), self._samples(PLAIN)

    def choose(self, card: ModelCard) -> Found:
        known = list(_catalogue("tool-call"))
        signed = [found for found in known if self._has_signs(found.source)]
        # Such a template tells the model one spelling, and prints past calls in another.
        told = [found for found in signed if found.source["tokenbus"]["detect"].get("suffices")]
        derived = []
        if self._writing is not None:
            fields = {"tool_calls": {"write": msgspec.to_builtins(self._writing)}}
            derived.append(Found({"fields": fields}, "derived from the chat template"))
        in_order = (
            *told,
            *(found for found in known if self._holds(found.source, self._hard)),
            *_own_calls(card),
            *(found for found in derived if self._holds(found.source, self._hard)),
            *(found for found in (*known, *derived) if self._holds(found.source, self._plain)),
            *(signed if len(signed) == 1 else ()),
        )
        return next(iter(in_order), _NOTHING)

    def judged(self, found: Found) -> Found:
        if self._holds(found.source, self._hard):
            return found._replace(proof="proved")
        return (
            found._replace(proof="proved on a plain call only")
            if self._holds(found.source, self._plain)
            else found
        )

    def spelled(self, source: Source) -> Source:
        """With the template's own spelling for the grammar, in the field that reads it."""
        text, calls = self._plain[0]
        for name, spec in parts_of(source, "tool-call").items():
            if self._writing is None or not reads_calls({"fields": {name: spec}}, text, calls):
                continue
            writing = msgspec.to_builtins(self._writing)
            if "write" in spec:
                respelled = {"write": writing}
            else:
                extension = spec.get("tokenbus", {})
                trigger = _trigger_for(self._writing, ResponseTemplate.read({"fields": {name: spec}}))
                respelled = spec | {"tokenbus": extension | {"write": writing | {"trigger": trigger}}}
            candidate = source | {"fields": source["fields"] | {name: respelled}}
            samples = self._hard if self._holds(source, self._hard) else self._plain
            return candidate if self._holds(candidate, samples) else source
        return source

    def _samples(self, arguments: dict[str, Any]) -> list[tuple[str, list[Call]]]:
        """One call, and two if the template takes them."""
        one: list[Call] = [(NAME, arguments)]
        two: list[Call] = [*one, (OTHER_NAME, {})]
        return [(self._render(one), one), *([(text, two)] if (text := self._render(two)) else [])]

    def _render(self, calls: Sequence[Call]) -> str:
        text = self._rehearsal.calls(calls)
        return text[self._empty_reasoning.match(text).end() :].strip()

    def _holds(self, source: Source, samples: list[tuple[str, list[Call]]]) -> bool:
        return all(text and reads_calls(source, text, calls) for text, calls in samples)

    def _has_signs(self, source: Source) -> bool:
        # Jinja strings may escape their quotes.
        text = self._rehearsal.source.replace('\\"', '"')
        signs = source.get("tokenbus", {}).get("detect")
        if signs is None:
            return False
        return all(one in text for one in signs["all"]) and not any(
            one in text for one in signs.get("none", ())
        )


def _own_calls(card: ModelCard) -> list[Found]:
    """A model whose calls cannot be read still serves requests that have no tools."""
    try:
        source = readable(card.response_template or {})
    except ValueError:
        return []
    return [Found(source, "the model's response_template")] if parts_of(source, "tool-call") else []


def _trigger_for(writing: Writing, template: ResponseTemplate) -> str | None:
    [syntax] = template.calls
    given = syntax.writing.trigger if syntax.writing else None
    return given if given and (writing.before or writing.begin).startswith(given) else None
