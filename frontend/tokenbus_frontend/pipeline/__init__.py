"""The one path that every generating route takes: `prepare`, then `run`. HTTP is one caller of them."""

import time
from collections.abc import Callable
from functools import partial
from operator import attrgetter

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope
from xxhash import xxh3_64_intdigest

from tokenbus_frontend.fleet.listing import Listing
from tokenbus_frontend.fleet.pool import Pool
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.generation.beam_steps import search_beams_if_asked
from tokenbus_frontend.http.body import parse_json, take_body
from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.form import parse_form
from tokenbus_frontend.http.hang_up import HangUpWatch
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.media.expansion import expand_images
from tokenbus_frontend.model import Model
from tokenbus_frontend.pipeline.control import Control
from tokenbus_frontend.pipeline.deferral import Deferral
from tokenbus_frontend.pipeline.dialect import Call, Encoder, GeneratingRoute, Json, Progress, Streamed
from tokenbus_frontend.pipeline.itinerary import Itinerary
from tokenbus_frontend.pipeline.names import choose, conversation_of
from tokenbus_frontend.pipeline.prepared import Prepared as Prepared
from tokenbus_frontend.pipeline.reply import Reply, Sink
from tokenbus_frontend.pipeline.services import Services
from tokenbus_frontend.prompt.limit import Limit
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.prompt.repair.media import without_refused_image
from tokenbus_frontend.request import GenerationRequest, PromptSource, Sampling
from tokenbus_frontend.request.errors import ApiError, invalid, unknown_model
from tokenbus_frontend.request.meter import run_metered
from tokenbus_frontend.request.offload import (
    BYTES_TO_PARSE,
    CHOICES_TO_SET_UP,
    conversation_length,
    keep_in_step,
)
from tokenbus_frontend.request.stand_in import media_of
from tokenbus_frontend.request.validation import validate

_Build = Callable[[Model, GenerationRequest], list[Prompt]]
_REPAIRS = b"x-tokenbus-repairs"
_segments_of, _repairs_of = attrgetter("segments"), attrgetter("repairs")


class Pipeline:
    """The frontend as one request sees it, so a dialect cannot reach past what its key allows."""

    def __init__(self, services: Services, visit: Visit) -> None:
        self.visit = visit
        self.settings = services.settings
        self.store = services.store
        self.journals = services.journals
        self._services = services
        self._fleet = services.fleet
        self._names = services.names
        # The served name that `settle` chose.
        self._settled: str | None = None

    async def generate(
        self, route: GeneratingRoute, receive: Receive, writer: Sink
    ) -> Json | Response | None:
        """A request's way from body to last event. Returns the reply if it asks for no generation."""
        scope = self.visit.scope
        parse, limit = partial(_parse, route, scope), self.settings.max_body_bytes
        call, size = await take_body(
            scope, receive, limit, self.visit.claim, parse, is_json=route.upload is None
        )
        with HangUpWatch(Connection.of(scope)):
            return await self.answer(call, size, writer)

    async def answer(self, call: Call, size: int, sink: Sink) -> Json | Response | None:
        """The same, from a parsed body of `size` bytes."""
        request = self.visit.request = call.request
        self.apply_template(request)
        if call.resolve is not None:
            try:
                reply = await call.resolve(self)
            except ApiError as error:
                raise error.spelled(request.spelling) from None
            if isinstance(reply, Streamed):
                await reply.write(sink)
                return None
            if reply is not None:
                return reply
            size = max(size, conversation_length(request))
        await keep_in_step(self.visit.owner)
        prepared = await self.prepare(request, is_large=size > BYTES_TO_PARSE)
        await keep_in_step(self.visit.owner)
        await self.run(prepared, call.encoder, sink)
        return None

    def apply_template(self, request: GenerationRequest) -> None:
        """A default model that the key may not use is no default, and is not named to it."""
        asked = request.model
        self._services.template.apply(request)
        if request.model and request.model != asked and not self._may_use(request.model):
            request.model = None

    async def prepare(self, request: GenerationRequest, *, is_large: bool = True) -> Prepared:
        """Validate it, find its model and build its prompts. `request` stays as it is."""
        try:
            validate(request)
            return await self._prompts(request, Model.prepare, is_large=is_large, generates=True)
        except ApiError as error:
            raise error.spelled(request.spelling) from None

    async def run(self, prepared: Prepared, encoder: Callable[[Progress], Encoder], sink: Sink) -> None:
        """Admit it, place its jobs and carry the reply to `sink`. Raises `ApiError` until a stream begins."""
        services, visit, placement = self._services, self.visit, self._fleet.placement
        request, prompts, itinerary = prepared.request, prepared.prompts, prepared.itinerary
        try:
            parts = request, prepared.model, prompts, placement.close_ticket
            if request.is_plain:
                generation = Generation(*parts)
            else:
                is_large = len(prompts) * request.n > CHOICES_TO_SET_UP
                generation = await run_metered(visit.claim, is_large, partial(Generation, *parts))
            visit.generation, generation.order.owner, generation.claim = generation, visit.owner, visit.claim
            if placement.goes_by_conversation:
                generation.order.conversation = xxh3_64_intdigest(conversation_of(visit.owner, request))
            services.observer.generating(visit)
            services.log.received(request, prompts)
            log, keep_alive = services.log.outputs(request), self.settings.keep_alive_seconds
            reply = Reply(Call(request, encoder), generation, sink, log, keep_alive, placement.fail)
            try:
                if prepared.on_start is not None:
                    prepared.on_start(generation)
                await services.gate.admit(visit, generation)
                search_beams_if_asked(generation, placement)
                placement.open(generation.order, prepared.pool, prepared.arrived)
                if itinerary is not None:
                    itinerary.watch(generation.order)
                await reply.send()
            finally:
                if itinerary is not None:
                    itinerary.stop_watching()
                placement.close(generation.order)
                generation.order.forget()
        except ApiError as error:
            try:
                again = await self._prepare_again(prepared, error)
            except ApiError as final:
                raise final.spelled(request.spelling) from None
            await self.run(again, encoder, sink)

    async def _prepare_again(self, prepared: Prepared, error: ApiError) -> Prepared:
        """Without an image that was refused, or for a fall-back. Raises `error` if neither helps."""
        request, itinerary, visit = prepared.request, prepared.itinerary, self.visit
        if (repaired := without_refused_image(request, error)) is not None:
            return await self._build(replace(prepared, request=repaired), Model.prepare, True, True)
        if itinerary is None or itinerary.request is None or not itinerary.goes_on_after(error):
            raise error
        if visit.generation is not None:
            visit.queue_seconds += visit.generation.order.seconds_in_line(time.monotonic())
            visit.generation = None
        return await self._prompts(itinerary.request, Model.prepare, generates=True, earlier=prepared)

    async def count_tokens(self, request: GenerationRequest) -> int:
        """The prompt tokens that generating would report."""
        request = replace(request, model=self.model_name(request.model), only_counts=True)
        prepared = await self._prompts(request, Model.prepare)
        return sum(len(prompt.token_ids) for prompt in prepared.prompts)

    async def tokenize(
        self, name: str | None, source: PromptSource, add_special_tokens: bool | None
    ) -> tuple[Model, list[int]]:
        """The ids that the model would read, those of images included."""
        request = GenerationRequest(id="", model=self.model_name(name), prompts=[source], sampling=Sampling())
        request.add_special_tokens, request.only_counts = add_special_tokens, True
        prepared = await self._prompts(request, Model.text_prompts)
        return prepared.model, prepared.prompts[0].token_ids

    async def _prompts(
        self,
        request: GenerationRequest,
        build: _Build,
        *,
        is_large: bool = True,
        generates: bool = False,
        earlier: Prepared | None = None,
    ) -> Prepared:
        assert request.model is not None
        if earlier is None:
            if not self._fleet.is_discovered:
                await self._names.wait_until_certain(request.model, self.settings.wait_seconds)
            arrived, itinerary = time.monotonic(), self._itinerary(request.model, request)
        else:
            arrived, itinerary = earlier.arrived, earlier.itinerary
        while True:
            if itinerary is not None or (found := self._fleet.offer(request.model)) is None:
                found = await self._find(request.model, itinerary, arrived, needs_room=generates)
            model, pool = found
            try:
                own = replace(request, cache_salt=self._private(request.cache_salt))
                if media_of(own):
                    own = await self._services.documents.read(own, model.card.max_model_len, self.visit.claim)
                    is_large = True
                prepared = Prepared(own, model, [], pool, arrived, itinerary)
                return await self._build(prepared, build, is_large, generates)
            except ApiError as error:
                if itinerary is None or not itinerary.goes_on_after(error):
                    raise

    async def _build(self, prepared: Prepared, build: _Build, is_large: bool, generates: bool) -> Prepared:
        request, model = prepared.request, prepared.model
        try:
            prompts = await run_metered(self.visit.claim, is_large, partial(build, model, request))
            if any(map(_segments_of, prompts)):
                await self._services.images.load(prompts, request.n, self.visit.claim)
                if not generates or _is_exact(request):
                    placement, owner = self._fleet.placement, self.visit.owner
                    await expand_images(prompts, request.cache_salt, owner, placement, prepared.pool, request)
        except ApiError as error:
            if (repaired := without_refused_image(request, error)) is None:
                raise
            return await self._build(replace(prepared, request=repaired), build, is_large, generates)
        if any(map(_repairs_of, prompts)):
            repairs = {name for prompt in prompts for name in prompt.repairs}
            others = [header for header in self.visit.reply_headers if header[0] != _REPAIRS]
            self.visit.reply_headers = [*others, (_REPAIRS, ", ".join(sorted(repairs)).encode())]
        prepared.prompts = prompts
        return prepared

    async def read_json(self, request: Request) -> Json:
        limit, claim = self.settings.max_body_bytes, self.visit.claim
        return (await take_body(request.scope, request.receive, limit, claim, parse_json))[0]

    def deferral(self) -> Deferral:
        return Deferral(self._services, self.visit)

    def control(self) -> Control:
        if not self.settings.enable_control:
            raise ApiError(404, "Control routes answer only with --enable-control", code="control_disabled")
        if self.visit.owner and not self.visit.is_admin:
            raise ApiError(403, "Control routes need a key with `admin = true`", code="admin_required")
        return Control(self._fleet, self.visit.models)

    def models(self) -> dict[str, Model]:
        return {name: model for name, model in self._fleet.models().items() if self._may_use(name)}

    def listings(self) -> dict[str, Listing]:
        """Aliases too, and the models that have no worker now."""
        return self._names.listings(self.visit.models)

    def has_name(self, name: str) -> bool:
        """Whether it means something without a pattern's help."""
        return self._names.is_exact(name) and self._may_use(name)

    async def model(self, name: str | None, *, settle: bool = False) -> Model:
        """With `settle`, the request goes to no other: it is about to be written for this model."""
        name = self.model_name(name)
        await self._names.wait_until_certain(name, self.settings.wait_seconds)
        itinerary = self._itinerary(name, self.visit.request)
        model, _ = await self._find(name, itinerary, time.monotonic(), needs_room=settle)
        if settle and itinerary is not None:
            self._settled = itinerary.name
        return model

    def model_name(self, name: str | None) -> str:
        """Without a name: the request template's model, or else the only one."""
        if name := self.name_or_default(name):
            return name
        served = self.models()
        served = {name: model for name, model in served.items() if not model.adapter} or served
        if len(set(served.values())) != 1:
            raise invalid("model", "is required unless exactly one model is served")
        return next(iter(served))

    def name_or_default(self, name: str | None) -> str | None:
        blank = GenerationRequest(id="", model=name, prompts=[], sampling=Sampling())
        self.apply_template(blank)
        return blank.model

    def capacity(self, name: str | None) -> int | None:
        """The slots of its workers. None if the name is unknown."""
        return self._names.capacity(self.name_or_default(name) or "", self.visit.models)

    async def build_prompt(
        self, model: Model, source: PromptSource, add_special_tokens: bool | None = None
    ) -> Prompt:
        build = partial(model.prompts.build, source, add_special_tokens=add_special_tokens)
        build = partial(build, cache_salt=self._private(None), limit=Limit(model.card))
        return await run_metered(self.visit.claim, True, build)

    def _itinerary(self, name: str, request: GenerationRequest | None) -> Itinerary | None:
        visit = self.visit
        visit.model_name = name
        if visit.models is not None and not self._may_use(name):
            raise unknown_model(name)
        if (route := self._names.route(name, visit.models)) is None:
            return None
        names = [self._settled] if self._settled else choose(route, visit.owner, request)
        visit.model_name = names[0]
        return Itinerary(names, self._fleet, request)

    async def _find(
        self, name: str, itinerary: Itinerary | None, arrived: float, *, needs_room: bool
    ) -> tuple[Model, Pool]:
        visit, began = self.visit, time.monotonic()
        try:
            if itinerary is not None:
                name = await itinerary.pick(arrived, visit.owner, needs_room=needs_room)
            is_flex = visit.request is not None and visit.request.is_flex
            return await self._fleet.find(name, arrived, visit.owner, is_flex)
        finally:
            visit.queue_seconds += time.monotonic() - began

    def _may_use(self, name: str) -> bool:
        return self._names.allows(name, self.visit.models)

    def _private(self, cache_salt: str | None) -> str | None:
        """Every prefix cache goes by the salt. With the length, no salt of a client's gives another key's."""
        owner = self.visit.owner
        return f"{len(owner)}:{owner}{cache_salt or ''}" if owner else cache_salt


def _is_exact(request: GenerationRequest) -> bool:
    """A worker counts a prompt's images as it accepts it.

    That is too late to give the prompt's ids, and to refuse any but the first prompt before the 200.
    """
    return request.logprobs_cover == "all" or request.prompt_logprobs is not None or len(request.prompts) > 1


def _parse(route: GeneratingRoute, scope: Scope, body: bytes) -> Call:
    return route.parse(parse_json(body) if route.upload is None else parse_form(scope, body, route.upload))
