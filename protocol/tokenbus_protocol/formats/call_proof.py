"""Which format of tool calls a chat template bears out, and how it spells them."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.formats.call_syntax import CallSyntax
from tokenbus_protocol.formats.derivation import derive_writing
from tokenbus_protocol.formats.found import DERIVED, NOTHING, OWN, Found, Source, catalogue
from tokenbus_protocol.formats.marker import compile_pattern
from tokenbus_protocol.formats.proof import reads_calls
from tokenbus_protocol.formats.rehearsal import HARD, NAME, OTHER_NAME, PLAIN, Call, Rehearsal
from tokenbus_protocol.formats.template import ResponseTemplate, parts_of, readable
from tokenbus_protocol.formats.writing import Writing


class CallProof:
    def __init__(self, rehearsal: Rehearsal, turn: ResponseTemplate) -> None:
        self._rehearsal = rehearsal
        markers = filter(None, (turn.reasoning_opening, turn.reasoning_closing))
        self._empty_reasoning = compile_pattern("".join(rf"\s*(?:{one.pattern})?" for one in markers))
        self._writing = derive_writing(self._render, rehearsal.pieces)
        self._hard, self._plain = self._samples(HARD), self._samples(PLAIN)

    def choose(self, card: ModelCard) -> Found:
        return next(self._in_order(card), NOTHING)

    def _in_order(self, card: ModelCard) -> Iterator[Found]:
        known, derived = list(catalogue("tool-call")), []
        if self._writing is not None:
            derived.append(Found({"fields": {"tool_calls": _respelled({}, self._writing)}}, DERIVED))
        signed = [found for found in known if self._has_signs(found.source)]
        # Such a template tells the model one spelling, and prints past calls in another.
        yield from (found for found in signed if found.source["tokenbus"]["detect"].get("suffices"))
        yield from (found for found in known if self._holds(found.source, self._hard))
        yield from _own_calls(card)
        yield from (found for found in derived if self._holds(found.source, self._hard))
        yield from (found for found in known + derived if self._holds(found.source, self._plain))
        if len(signed) == 1:
            yield signed[0]

    def judged(self, found: Found) -> Found:
        if self._holds(found.source, self._hard):
            return found._replace(proof="proved")
        if self._holds(found.source, self._plain):
            return found._replace(proof="proved on a plain call only")
        return found

    def spelled(self, source: Source) -> Source:
        """With the template's own spelling for the grammar, in the field that reads it."""
        samples = self._hard if self._holds(source, self._hard) else self._plain
        for name, spec in parts_of(source, "tool-call").items():
            if self._writing is not None and self._holds({"fields": {name: spec}}, self._plain[:1]):
                candidate = source | {"fields": source["fields"] | {name: _respelled(spec, self._writing)}}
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
    return [Found(source, OWN)] if parts_of(source, "tool-call") else []


def _respelled(spec: dict[str, Any], writing: Writing) -> dict[str, Any]:
    """A field in Hugging Face's form goes on reading by its own markers, so it keeps its trigger."""
    if not spec or "write" in spec:
        return {"write": msgspec.to_builtins(writing)}
    given = CallSyntax.read(spec).writing
    if given and given.trigger and (writing.before or writing.begin).startswith(given.trigger):
        writing = replace(writing, trigger=given.trigger)
    return spec | {"tokenbus": spec.get("tokenbus", {}) | {"write": msgspec.to_builtins(writing)}}
