"""The latest directives that any worker has carried out. They are what the others of its model should have.

Frontends and workers each hold all of them, so either can be replaced and nothing need be stored.
"""

from collections.abc import Iterator

from tokenbus_frontend.fleet.peer import Peer
from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.directive import Directive

# A model's first name and its lineage. Other weights under an old name start with no directives.
_Model = tuple[str, str]


class Directives:
    def __init__(self) -> None:
        self._by_model: dict[_Model, dict[tuple[str, str], Directive]] = {}

    def learn(self, card: ModelCard, peer: Peer) -> None:
        known = self._of(card)
        for key, directive in peer.applied.items():
            if key not in known or known[key].stamp < directive.stamp:
                known[key] = directive
        if known:
            self._by_model[card.names[0], card.lineage] = {
                key: each for key, each in known.items() if not each.is_spent
            }

    def lacking(self, card: ModelCard, peer: Peer) -> list[Directive]:
        return [each for each in self._of(card).values() if not (peer.has(each) or each.is_spent)]

    def is_behind(self, card: ModelCard, peer: Peer) -> bool:
        """Whether it would answer with older weights than its model has, or during a pause."""
        known, heartbeat = self._of(card), peer.heartbeat
        weights, pause = known.get(("weights", "")), known.get(("pause", ""))
        return bool(
            (weights and weights.stamp > heartbeat.weights.stamp)
            or (pause and pause.value and not heartbeat.pause)
        )

    def adapters(self) -> Iterator[tuple[_Model, Directive]]:
        for model, known in self._by_model.items():
            yield from ((model, each) for each in known.values() if each.kind == "adapter" and each.value)

    def adapter(self, card: ModelCard, name: str) -> Directive:
        return self._of(card)["adapter", name]

    def latest_stamp(self) -> int:
        return max((each.stamp for known in self._by_model.values() for each in known.values()), default=0)

    def _of(self, card: ModelCard) -> dict[tuple[str, str], Directive]:
        return self._by_model.get((card.names[0], card.lineage), {})
