"""Which markers of reasoning and of the answer a chat template bears out."""

from tokenbus_protocol.formats.derivation import derive_turns
from tokenbus_protocol.formats.found import DERIVED, NOTHING, Found, Source, catalogue
from tokenbus_protocol.formats.proof import reads_reasoning
from tokenbus_protocol.formats.rehearsal import Rehearsal
from tokenbus_protocol.formats.template import ResponseTemplate


class TurnProof:
    def __init__(self, rehearsal: Rehearsal) -> None:
        self._rehearsal = rehearsal
        self._guesses = list(derive_turns(rehearsal))
        # Families share markers, so those come first whose turns start as this model's do.
        self._known = sorted(catalogue("reasoning"), key=lambda found: not self._has_anchor(found.source))

    def in_catalogue(self) -> Found | None:
        return next((found for found in self._known if self._holds(found.source)), None)

    def derived(self) -> Found | None:
        proved = (source for source, *turns in self._guesses if reads_reasoning(source, *turns))
        return next((Found(source, DERIVED) for source in proved), None)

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
        return NOTHING

    def judged(self, found: Found) -> Found:
        return found._replace(proof="proved") if self._holds(found.source) else found

    def _holds(self, source: Source) -> bool:
        return any(turns[0] and reads_reasoning(source, *turns) for _, *turns in self._guesses)

    def _has_anchor(self, source: Source) -> bool:
        anchor = ResponseTemplate.read(source).anchor
        return anchor is not None and any(literal in self._rehearsal.source for literal in anchor.literals)
