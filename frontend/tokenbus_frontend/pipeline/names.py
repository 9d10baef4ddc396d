"""What a model's name means: by the routes file, the fleet and the key's list of models."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace
from prometheus_client.core import GaugeMetricFamily, Metric

from tokenbus_frontend.edge.followed_file import FollowedFile
from tokenbus_frontend.edge.routes import ModelRoute, RouteTable, parse_routes
from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_frontend.fleet.listing import UNSEEN, Listing
from tokenbus_frontend.request import Conversation, GenerationRequest
from tokenbus_protocol.process import first_of, until

# A key's list of models. None is all.
Allowed = frozenset[str] | None

# Enough to tell conversations apart, and little enough to hash on the event loop.
_OPENING_PARTS = 16
_OPENING_ENDS = 1024


class Names:
    def __init__(self, path: Path | None, fleet: Fleet) -> None:
        self._fleet = fleet
        self._file = None if path is None else FollowedFile(path, "Routes", parse_routes)
        self._use(RouteTable([]) if self._file is None else self._file.value)

    async def run(self) -> None:
        if self._file is not None:
            await self._file.watch(self._use)

    def route(self, name: str, allowed: Allowed) -> ModelRoute | None:
        """With only the models that the key may reach, perhaps none. None if the name has no route."""
        if self._file is None:
            return None
        route = self._table.exact.get(name)
        if route is None and name not in self._fleet.first_names:
            route = self._table.match(name)
        if route is None or allowed is None:
            return route
        # To list an alias is to allow what it stands for. To list a model allows no other.
        if name not in route.targets and (name in allowed or route.name in allowed):
            return route
        weights = {model: weight for model, weight in route.weights.items() if model in allowed}
        fallbacks = tuple(model for model in route.fallbacks if model in allowed)
        return ModelRoute(route.name, weights or dict.fromkeys(fallbacks[:1], 1), fallbacks)

    def allows(self, name: str, allowed: Allowed) -> bool:
        if allowed is None:
            return True
        route = self.route(name, allowed)
        return name in allowed if route is None else bool(route.weights)

    def capacity(self, name: str, allowed: Allowed) -> int | None:
        """The slots of the workers that it stands for. None if it means nothing to this key."""
        route = self.route(name, allowed)
        if not self.allows(name, allowed) or (route is None and name not in self._fleet.first_names):
            return None
        offers = self._fleet.roster.offers
        models = [name] if route is None else route.weights
        return sum([max(pool.capacity for pool in offers[model]) for model in models if model in offers])

    def is_exact(self, name: str) -> bool:
        return name in self._table.exact or name in self._fleet.first_names

    async def wait_until_certain(self, name: str, seconds: float) -> None:
        """A pattern must not take a served name from a frontend that has yet to hear of its workers."""
        if not (self._fleet.is_discovered or self.is_exact(name)) and self._table.match(name) is not None:
            await first_of(until(lambda: self._fleet.is_discovered), timeout=seconds)

    def listings(self, allowed: Allowed) -> dict[str, Listing]:
        known = self._fleet.listings()
        listed = {name: each for name, each in known.items() if self.allows(name, allowed)}
        for name in self._table.exact:
            if (route := self.route(name, allowed)) is not None and route.weights:
                listed[name] = _listing(route, known)
        return listed

    def metrics(self) -> Iterator[Metric]:
        is_rejected = self._file is not None and self._file.is_rejected
        yield GaugeMetricFamily("tokenbus_routes_file_rejected", "1 while it cannot be used", is_rejected)

    def _use(self, table: RouteTable) -> None:
        self._table = table
        self._fleet.expect(table.targets)


def choose(route: ModelRoute, owner: str, request: GenerationRequest | None) -> list[str]:
    """The conversation's model, then the fall-backs.

    By rendezvous hashing, so frontends agree, and a new weight moves no more conversations than it must.
    """
    first = next(iter(route.weights))
    if len(route.weights) > 1:
        seed = conversation_of(owner, request)
        first = min(route.weights, key=lambda model: _draw(seed + model.encode()) / route.weights[model])
    return list(dict.fromkeys((first, *route.fallbacks)))


def conversation_of(owner: str, request: GenerationRequest | None) -> bytes:
    return ascii((owner, _opening(request))).encode()


def _draw(seed: bytes) -> float:
    """Exponentially distributed."""
    return -math.log((int.from_bytes(hashlib.sha256(seed).digest()[:6]) + 1) / 2**48)


def _opening(request: GenerationRequest | None) -> object:
    """What every turn repeats. System prompts are left out, since clients put the time in them."""
    if request is None or not request.prompts:
        return None
    if not isinstance(prompt := request.prompts[0], Conversation):
        return prompt[:_OPENING_ENDS], prompt[-_OPENING_ENDS:]
    parts = next((message.parts for message in prompt.messages if message.role == "user"), [])
    texts = [part for part in parts[-_OPENING_PARTS:] if isinstance(part, str)]
    return [(text[:_OPENING_ENDS], text[-_OPENING_ENDS:]) for text in texts]


def _listing(route: ModelRoute, known: dict[str, Listing]) -> Listing:
    """That of the shortest context, since agents fit their history to it."""
    seen = [known[name] for name in route.targets if name in known]
    weighted = [known[name] for name in route.weights if name in known]
    shortest = min(weighted or seen or [UNSEEN], key=lambda each: each.card.max_model_len)
    return replace(shortest, has_worker=any(each.has_worker for each in seen))
