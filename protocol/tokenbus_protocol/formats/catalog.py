"""Chooses a model's response format: the operator's, the catalogue's, the model's own, or a derived one.

A worker chooses, and puts the description on its card. So a frontend needs no catalogue of its own,
except for a worker of an earlier release, whose card has only names.
"""

from collections.abc import Set
from dataclasses import dataclass

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.formats.call_proof import CallProof
from tokenbus_protocol.formats.found import OWN, Found, Source
from tokenbus_protocol.formats.rehearsal import Rehearsal
from tokenbus_protocol.formats.template import (
    Purpose,
    ResponseTemplate,
    built_in_sources,
    built_in_template,
    detected_names,
    parts_of,
    readable,
)
from tokenbus_protocol.formats.turn_proof import TurnProof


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
    turns = TurnProof(rehearsal)
    known = turns.in_catalogue()
    shown = known or turns.derived() or turns.by_signs()
    proof = CallProof(rehearsal, ResponseTemplate.read(shown.source))
    calls = _operators(card.tool_call_parser, card.tool_call_template, "tool-call") or proof.choose(card)
    reasoning = _operators(card.reasoning_parser, card.reasoning_template, "reasoning") or known
    if reasoning is None and card.response_template is not None:
        reasoning = Found(readable(card.response_template), OWN)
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


def _has_channels(source: Source) -> bool:
    return ResponseTemplate.read(source).answer_opening is not None
