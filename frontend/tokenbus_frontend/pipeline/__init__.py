"""The one path that every generating route takes: `prepare`, then `run`. HTTP is one caller of them."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope

from tokenbus_frontend.fleet.pool import Pool
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.http.body import parse_json, read_body
from tokenbus_frontend.http.connection import Connection
from tokenbus_frontend.http.form import parse_form
from tokenbus_frontend.http.hang_up import HangUpWatch
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.media.expansion import expand_images
from tokenbus_frontend.model import Model
from tokenbus_frontend.pipeline.dialect import Call, Encoder, GeneratingRoute, Json, Progress
from tokenbus_frontend.pipeline.reply import Reply, Sink
from tokenbus_frontend.pipeline.services import Services
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.prompt.repair.media import without_refused_image
from tokenbus_frontend.request import GenerationRequest, PromptSource, Sampling
from tokenbus_frontend.request.errors import ApiError, invalid, unknown_model
from tokenbus_frontend.request.offload import (
    BYTES_TO_PARSE,
    BYTES_TO_TOKENIZE,
    CHOICES_TO_SET_UP,
    conversation_length,
    run_aside,
    run_aside_if,
)
from tokenbus_frontend.request.stand_in import media_of
from tokenbus_frontend.request.validation import validate

_Build = Callable[[Model, GenerationRequest], list[Prompt]]
_REPAIRS = b"x-tokenbus-repairs"


class Prepared(msgspec.Struct):
    """A request with its prompts built, and the workers that it is for."""

    request: GenerationRequest
    model: Model
    prompts: list[Prompt]
    pool: Pool
    # When its wait for a worker began, by `time.monotonic`.
    arrived: float


class Pipeline:
    """The frontend as one request sees it, so a dialect cannot reach past what its key allows."""

    def __init__(self, services: Services, visit: Visit) -> None:
        self.visit = visit
        self.settings = services.settings
        self.store = services.store
        self._services = services
        self._fleet = services.fleet

    async def generate(
        self, route: GeneratingRoute, receive: Receive, writer: Sink
    ) -> Json | Response | None:
        """A request's way from body to last event. Returns the reply if it asks for no generation."""
        scope = self.visit.scope
        body = await read_body(scope, receive, self.settings.max_body_bytes)
        size = len(body)
        call = await run_aside_if(size > BYTES_TO_PARSE, partial(_parse, route, scope, body))
        del body  # It can be megabytes, and the answer can take minutes.
        request = self.visit.request = call.request
        self.apply_template(request)
        with HangUpWatch(Connection.of(scope)):
            if call.resolve is not None:
                try:
                    if (reply := await call.resolve(self)) is not None:
                        return reply
                except ApiError as error:
                    raise error.spelled(request.spelling) from None
                size = max(size, conversation_length(request))
            prepared = await self.prepare(request, is_large=size > BYTES_TO_TOKENIZE)
            await self.run(prepared, call.encoder, writer)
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
            return await self._prompts(request, Model.prepare, is_large=is_large, is_exact=_is_exact(request))
        except ApiError as error:
            raise error.spelled(request.spelling) from None

    async def run(self, prepared: Prepared, encoder: Callable[[Progress], Encoder], sink: Sink) -> None:
        """Admit it, place its jobs and carry the reply to `sink`. Raises `ApiError` until a stream begins."""
        services, visit, placement = self._services, self.visit, self._fleet.placement
        request, prompts = prepared.request, prepared.prompts
        try:
            set_up = partial(Generation, request, prepared.model, prompts, placement.close_ticket)
            generation = await run_aside_if(len(prompts) * request.n > CHOICES_TO_SET_UP, set_up)
            visit.generation, generation.order.owner = generation, visit.owner
            services.observer.generating(visit)
            services.log.received(request, prompts)
            log = services.log.outputs(request)
            reply = Reply(Call(request, encoder), generation, sink, log, self.settings.keep_alive_seconds)
            try:
                await services.gate.admit(visit, generation)
                placement.open(generation.order, prepared.pool, prepared.arrived)
                await reply.send()
            finally:
                placement.close(generation.order)
                generation.order.forget()
        except ApiError as error:
            if (repaired := without_refused_image(request, error)) is None:
                raise error.spelled(request.spelling) from None
            again = replace(prepared, request=repaired)
            await self.run(await self._build(again, Model.prepare, True, _is_exact(request)), encoder, sink)

    async def count_tokens(self, request: GenerationRequest) -> int:
        """The prompt tokens that generating would report."""
        prepared = await self._prompts(replace(request, model=self.model_name(request.model)), Model.prepare)
        return sum(len(prompt.token_ids) for prompt in prepared.prompts)

    async def tokenize(
        self, name: str | None, source: PromptSource, add_special_tokens: bool | None
    ) -> tuple[Model, list[int]]:
        """The ids that the model would read, those of images included."""
        request = GenerationRequest(id="", model=self.model_name(name), prompts=[source], sampling=Sampling())
        request.add_special_tokens = add_special_tokens
        prepared = await self._prompts(request, Model.text_prompts)
        return prepared.model, prepared.prompts[0].token_ids

    async def _prompts(
        self,
        request: GenerationRequest,
        build: _Build,
        *,
        is_large: bool = True,
        is_exact: bool = True,
    ) -> Prepared:
        assert request.model is not None
        arrived = time.monotonic()
        model, pool = await self._find(request.model, arrived)
        request = replace(request, cache_salt=self._private(request.cache_salt))
        if media_of(request):
            request, is_large = await self._services.documents.read(request, model.card.max_model_len), True
        return await self._build(Prepared(request, model, [], pool, arrived), build, is_large, is_exact)

    async def _build(self, prepared: Prepared, build: _Build, is_large: bool, is_exact: bool) -> Prepared:
        request, model = prepared.request, prepared.model
        try:
            prompts = await run_aside_if(is_large, partial(build, model, request))
            if any(prompt.segments for prompt in prompts):
                await self._services.images.load(prompts, request.n)
                if is_exact:
                    placement, owner = self._fleet.placement, self.visit.owner
                    await expand_images(prompts, request.cache_salt, owner, placement, prepared.pool)
        except ApiError as error:
            if (repaired := without_refused_image(request, error)) is None:
                raise
            return await self._build(replace(prepared, request=repaired), build, is_large, is_exact)
        if repairs := {name for prompt in prompts for name in prompt.repairs}:
            others = [header for header in self.visit.reply_headers if header[0] != _REPAIRS]
            self.visit.reply_headers = [*others, (_REPAIRS, ", ".join(sorted(repairs)).encode())]
        prepared.prompts = prompts
        return prepared

    async def read_json(self, request: Request) -> Json:
        return parse_json(await read_body(request.scope, request.receive, self.settings.max_body_bytes))

    def models(self) -> dict[str, Model]:
        return {name: model for name, model in self._fleet.models().items() if self._may_use(name)}

    async def model(self, name: str | None) -> Model:
        model, _ = await self._find(self.model_name(name), time.monotonic())
        return model

    def model_name(self, name: str | None) -> str:
        """Without a name: the request template's model, or else the only one."""
        blank = GenerationRequest(id="", model=name, prompts=[], sampling=Sampling())
        self.apply_template(blank)
        if blank.model:
            return blank.model
        served = self.models()
        if len(set(served.values())) != 1:
            raise invalid("model", "is required unless exactly one model is served")
        return next(iter(served))

    async def build_prompt(
        self, model: Model, source: PromptSource, add_special_tokens: bool | None = None
    ) -> Prompt:
        build = partial(model.prompts.build, source, add_special_tokens=add_special_tokens)
        return await run_aside(partial(build, cache_salt=self._private(None)))

    def _find(self, name: str, arrived: float) -> Awaitable[tuple[Model, Pool]]:
        self.visit.model_name = name
        if not self._may_use(name):
            raise unknown_model(name)
        return self._fleet.find(name, arrived, self.visit.owner)

    def _may_use(self, name: str) -> bool:
        return self.visit.models is None or name in self.visit.models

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
