"""The one path that every generating route takes."""

import asyncio
import time
from collections.abc import Awaitable
from functools import partial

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
from tokenbus_frontend.http.writer import Writer
from tokenbus_frontend.media.expansion import expand_images
from tokenbus_frontend.model import Model, refuse_hopeless
from tokenbus_frontend.pipeline.dialect import Call, GeneratingRoute, Json
from tokenbus_frontend.pipeline.reply import Reply
from tokenbus_frontend.pipeline.services import Services
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest, PromptSource, Sampling
from tokenbus_frontend.request.errors import ApiError, invalid, unknown_model
from tokenbus_frontend.request.offload import (
    BYTES_TO_PARSE,
    BYTES_TO_TOKENIZE,
    CHOICES_TO_SET_UP,
    conversation_length,
    run_aside_if,
)
from tokenbus_frontend.request.validation import validate


class Pipeline:
    """The frontend as one request sees it, so a dialect cannot reach past what its key allows."""

    def __init__(self, services: Services, visit: Visit) -> None:
        self.visit = visit
        self.settings = services.settings
        self.store = services.store
        self._services = services
        self._fleet = services.fleet

    async def generate(
        self, route: GeneratingRoute, receive: Receive, writer: Writer
    ) -> Json | Response | None:
        """Writes the reply, or returns it if the body asked for no generation."""
        services, visit, scope = self._services, self.visit, self.visit.scope
        body = await read_body(scope, receive, self.settings.max_body_bytes)
        arrived, size = time.monotonic(), len(body)
        call = await run_aside_if(size > BYTES_TO_PARSE, partial(_parse, route, scope, body))
        # It can be megabytes, and the answer can take minutes.
        del body
        request = visit.request = call.request
        self._apply_template(request)
        with HangUpWatch(Connection.of(scope)):
            try:
                if call.resolve is not None:
                    if (reply := await call.resolve(self)) is not None:
                        return reply
                    size = max(size, conversation_length(request))
                validate(request)
                assert request.model is not None
                model, pool = await self._find(request.model, arrived)
                request.cache_salt = self._private(request.cache_salt)
                prompts = await run_aside_if(size > BYTES_TO_TOKENIZE, lambda: model.prepare(request))
                if any(prompt.segments for prompt in prompts):
                    await self._load_images(request, prompts, pool)
                set_up = partial(Generation, request, model, prompts, self._fleet.placement.close_ticket)
                generation = await run_aside_if(len(prompts) * request.n > CHOICES_TO_SET_UP, set_up)
                visit.generation = generation
                services.observer.generating(visit)
                services.log.received(request, prompts)
                await self._run(call, generation, pool, arrived, writer)
            except ApiError as error:
                raise error.spelled(request.spelling) from None
        return None

    async def _run(
        self, call: Call, generation: Generation, pool: Pool, arrived: float, writer: Writer
    ) -> None:
        log = self._services.log.outputs(call.request)
        reply = Reply(call, generation, writer, log, self.settings.keep_alive_seconds)
        generation.order.owner = self.visit.owner
        try:
            await self._services.gate.admit(self.visit, generation)
            self._fleet.placement.open(generation.order, pool, arrived)
            await reply.send()
        finally:
            self._fleet.placement.close(generation.order)
            generation.order.forget()

    async def _load_images(self, request: GenerationRequest, prompts: list[Prompt], pool: Pool) -> None:
        await self._services.images.load(prompts, request.n)
        # A worker counts a prompt as it accepts it. That is too late to give the ids of the prompt,
        # and to refuse any but the first before the 200.
        if request.logprobs_cover == "all" or len(prompts) > 1:
            await expand_images(prompts, request.cache_salt, self.visit.owner, self._fleet.placement, pool)

    async def _make_exact(self, prompts: list[Prompt], cache_salt: str | None, pool: Pool) -> None:
        if any(prompt.segments for prompt in prompts):
            await self._services.images.load(prompts, 1)
            await expand_images(prompts, cache_salt, self.visit.owner, self._fleet.placement, pool)

    async def count_tokens(self, request: GenerationRequest) -> int:
        """The prompt tokens that generating would report."""
        model, pool = await self._find(self.model_name(request.model), time.monotonic())
        request.cache_salt = self._private(request.cache_salt)
        prompts = await asyncio.to_thread(model.prepare, request)
        await self._make_exact(prompts, request.cache_salt, pool)
        return sum(len(prompt.token_ids) for prompt in prompts)

    async def tokenize(
        self, name: str | None, source: PromptSource, add_special_tokens: bool | None
    ) -> tuple[Model, list[int]]:
        """The ids that the model would read, those of images included."""
        model, pool = await self._find(self.model_name(name), time.monotonic())
        refuse_hopeless(source, model)
        prompt = await self.build_prompt(model, source, add_special_tokens)
        await self._make_exact([prompt], self._private(None), pool)
        return model, prompt.token_ids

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
        self._apply_template(blank)
        if blank.model:
            return blank.model
        served = self.models()
        if len(set(served.values())) != 1:
            raise invalid("model", "is required unless exactly one model is served")
        return next(iter(served))

    async def build_prompt(
        self, model: Model, source: PromptSource, add_special_tokens: bool | None = None
    ) -> Prompt:
        return await asyncio.to_thread(
            model.prompts.build, source, add_special_tokens=add_special_tokens, cache_salt=self._private(None)
        )

    def _apply_template(self, request: GenerationRequest) -> None:
        """A default model that the key may not use is no default, and is not named to it."""
        asked = request.model
        self._services.template.apply(request)
        if request.model and request.model != asked and not self._may_use(request.model):
            request.model = None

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


def _parse(route: GeneratingRoute, scope: Scope, body: bytes) -> Call:
    return route.parse(parse_json(body) if route.upload is None else parse_form(scope, body, route.upload))
