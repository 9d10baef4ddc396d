"""What `prepare` gives and `run` takes."""

from collections.abc import Callable

import msgspec

from tokenbus_frontend.fleet.pool import Pool
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.model import Model
from tokenbus_frontend.pipeline.itinerary import Itinerary
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest


class Prepared(msgspec.Struct):
    """A request with its prompts built, and the workers that it is for."""

    request: GenerationRequest
    model: Model
    prompts: list[Prompt]
    pool: Pool
    # When its wait for a worker began, by `time.monotonic`.
    arrived: float
    # If its name has a route.
    itinerary: Itinerary | None = None
    # Gets each generation that is made of it, just before that is admitted.
    on_start: Callable[[Generation], None] | None = None
