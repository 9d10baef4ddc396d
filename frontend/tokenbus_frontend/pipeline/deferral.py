"""A request that is prepared now and run later, perhaps by another frontend."""

import hashlib
import time
from collections.abc import AsyncIterator, Callable
from functools import partial

import msgspec

from tokenbus_frontend.generation import Generation
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.pipeline.dialect import Encoder, Progress
from tokenbus_frontend.pipeline.prepared import Prepared
from tokenbus_frontend.pipeline.replay import Gain, play
from tokenbus_frontend.pipeline.reply import Sink
from tokenbus_frontend.pipeline.serialised import rebuild, serialise
from tokenbus_frontend.pipeline.services import Services
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request.errors import ApiError, unavailable
from tokenbus_frontend.request.meter import run_metered
from tokenbus_frontend.request.offload import BYTES_TO_PARSE, run_aside, run_aside_if
from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.job import Job

# The rest of a card, such as its template, may change while the answer is made.
_READING = ("lineage", "eos_token_ids", "response_format", "reasoning_parser", "tool_call_parser")


class Recipe(msgspec.Struct):
    """A prepared request. With its prompts, since a template may hold the date, and a link may change."""

    request: bytes
    prompts: list[Prompt]
    model: str
    reading: str


class Deferral:
    def __init__(self, services: Services, visit: Visit) -> None:
        self._services = services
        self._visit = visit

    @property
    def is_closing(self) -> bool:
        """Whether the frontend has ended its open requests."""
        return self._services.fleet.placement.closed_by is not None

    def check_budget(self) -> None:
        self._services.gate.check_budget(self._visit)

    async def recipe_for(self, prepared: Prepared) -> tuple[Recipe, Job]:
        """With its first job, whose making checks the rest of the request."""
        job = (await self._unplaced(prepared)).job(0)
        name = prepared.itinerary.name if prepared.itinerary else prepared.request.model
        assert name is not None
        request = await run_aside(partial(serialise, prepared.request))
        self._visit.claim.grow_now(len(request))
        return Recipe(request, prepared.prompts, name, _reading_of(prepared.model.card)), job

    def leave(self) -> None:
        """The work is queued. It will have the usage record, and the key's slot."""
        self._visit.is_generating = False
        self._services.gate.leave(self._visit)

    async def restore(self, recipe: Recipe) -> Prepared:
        fleet, now = self._services.fleet, time.monotonic()
        request = await run_aside_if(len(recipe.request) > BYTES_TO_PARSE, partial(rebuild, recipe.request))
        await self._visit.claim.grow(len(recipe.request))
        await fleet.wait_for_any([recipe.model], now, self._visit.owner)
        for pool in fleet.roster.offers[recipe.model]:
            if _reading_of(pool.card) == recipe.reading:
                return Prepared(request, fleet.model_in(recipe.model, pool), recipe.prompts, pool, now)
        message = "No worker has the weights and format that this response began with"
        raise unavailable(message, "weights_changed")

    async def replay(
        self, recipe: Recipe, gains: AsyncIterator[Gain], encoder: Callable[[Progress], Encoder], sink: Sink
    ) -> Generation:
        generation = await self._unplaced(await self.restore(recipe))
        await play(generation, gains, encoder, sink, self._services.settings.keep_alive_seconds)
        return generation

    async def _unplaced(self, prepared: Prepared) -> Generation:
        request, claim = prepared.request, self._visit.claim
        set_up = partial(Generation, request, prepared.model, prepared.prompts, lambda ticket: None)
        try:
            generation = await run_metered(claim, False, set_up)
        except ApiError as error:
            raise error.spelled(request.spelling) from None
        generation.claim, generation.order.is_admitted = claim, True
        return generation


def _reading_of(card: ModelCard) -> str:
    """Equal for cards by which the same tokens give the same events."""
    facts = msgspec.msgpack.encode([getattr(card, name) for name in _READING], order="deterministic")
    return hashlib.sha256(facts).hexdigest()[:32]
