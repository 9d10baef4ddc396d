"""What an operator may do to the fleet, once the gate has let them."""

from tokenbus_frontend.fleet.director import NO_ANSWER
from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_frontend.fleet.peer import Peer
from tokenbus_frontend.request.errors import ApiError, invalid, unavailable, unknown_model
from tokenbus_protocol.directive import Directive

_MOST_WORKERS_NAMED = 20


class Control:
    def __init__(self, fleet: Fleet, allowed: frozenset[str] | None) -> None:
        self._fleet = fleet
        self._allowed = allowed

    def base_of(self, adapter: str) -> str | None:
        return self._fleet.roster.adapters.get(adapter)

    def is_served(self, name: str) -> bool:
        return any(name in pool.card.names for pool in self._fleet.roster.pools.values())

    def workers(self, model: str | None) -> list[Peer]:
        """Without a name, those of the only model."""
        fleet = self._fleet
        if not fleet.is_discovered:
            raise unavailable("This frontend has yet to hear from the workers", "no_worker")
        if not model:
            served = {peer.heartbeat.names[0] for peer in fleet.roster.peers.values()}
            if len(served := set(filter(self._may_direct, served))) != 1:
                raise invalid("model", "is required unless exactly one model is served")
            model = served.pop()
        if not (model in fleet.first_names and self._may_direct(model)):
            raise unknown_model(model)
        if self.base_of(model):
            raise invalid("model", "is an adapter: name its base model")
        if not (peers := fleet.director.workers_of(model)):
            raise unavailable("The model has no worker", "no_worker")
        return peers

    async def issue(self, directive: Directive, peers: list[Peer]) -> list[str]:
        """Returns the workers that carried it out, if all did."""
        outcomes = await self._fleet.director.issue(directive, peers)
        failed = [f"worker {worker}: {cause}" for worker, cause in sorted(outcomes.items()) if cause]
        causes = "; ".join(failed[:_MOST_WORKERS_NAMED])
        if not outcomes:
            raise unavailable("The model's workers have left", "no_worker")
        if len(failed) == len(outcomes) and NO_ANSWER not in outcomes.values():
            raise ApiError(400, f"No worker could do it. {causes}", code="control_refused")
        if failed:
            message = f"{len(failed)} of {len(outcomes)} workers failed, and may yet do it. {causes}"
            raise ApiError(502, message, code="control_incomplete")
        return sorted(outcomes)

    def _may_direct(self, name: str) -> bool:
        if self._allowed is None:
            return True
        first_names = self._fleet.first_names
        bases = (each for each in self._allowed if not self.base_of(each))
        return first_names.get(name) in map(first_names.get, bases)
