"""The OpenAPI description holds every route, and the structs that its parser really reads."""

import contextlib
from dataclasses import replace
from unittest.mock import AsyncMock, Mock

import httpx
import jsonschema
import msgspec
import openapi_spec_validator
import pytest
from starlette.requests import Request

from tests.support.described import operation_of, route_name
from tokenbus_frontend.openapi.document import describe
from tokenbus_frontend.pipeline.dialect import GeneratingRoute
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.server.routes import ROUTES

DOCUMENT = describe(ROUTES)
every_route = pytest.mark.parametrize("route", ROUTES, ids=route_name)


class ReachedTheFleet(Exception):
    pass


class ParsingOnly:
    """Stands in for the pipeline, up to the first thing that a handler asks for beyond its body."""

    def __init__(self, body):
        self.read_json = AsyncMock(return_value=body)
        self.model = AsyncMock(side_effect=ReachedTheFleet)

    def control(self):
        return self

    def __getattr__(self, name):
        raise ReachedTheFleet


def test_the_description_is_valid_openapi_3_1():
    openapi_spec_validator.validate(DOCUMENT, cls=openapi_spec_validator.OpenAPIV31SpecValidator)


@every_route
def test_every_path_is_described_with_its_need_for_a_key(route):
    needed = [] if getattr(route, "is_public", False) else [{"bearer": []}, {"apiKey": []}]
    for path in route.paths:
        operation = operation_of(DOCUMENT, route, path)
        assert operation["summary"], "give the route an `About`"
        assert operation.get("security", DOCUMENT["security"]) == needed


@every_route
async def test_a_route_declares_just_the_structs_that_it_parses(route, monkeypatch):
    about, parsed, convert = route.about, set(), msgspec.convert

    def recording(value, shape, **options):
        parsed.add(shape)
        return convert(value, shape, **options)

    monkeypatch.setattr(msgspec, "convert", recording)
    pipeline, receive = ParsingOnly(about.example or {}), AsyncMock(side_effect=ReachedTheFleet)
    scope = {"type": "http", "method": route.method, "path": "/", "query_string": b"", "headers": []}
    if route.method == "POST" and route.paths[0] == "/v1/files":
        # Its fields are parsed only after its file is stored.
        form = httpx.Request("POST", "/", files={"file": b"x"}, data={"purpose": "batch"})
        pipeline.journals = AsyncMock(growing=lambda *_: contextlib.nullcontext())
        pipeline.visit = AsyncMock()
        receive = AsyncMock(return_value={"type": "http.request", "body": form.read()})
        headers = [(b"content-type", form.headers["content-type"].encode())]
        scope |= {"headers": headers, "state": {"connection": Mock(has_earned_time=False)}}
    request = Request(scope | {"path_params": {"id": "x", "model": "x"}, "app": Mock(table=[])}, receive)
    with contextlib.suppress(ReachedTheFleet, ApiError):
        if isinstance(route, GeneratingRoute):
            route.parse(await pipeline.read_json(request))
        else:
            await route.handle(request, pipeline)

    reads_body = pipeline.read_json.called or receive.called
    assert (bool(about.body), bool(about.example)) == (reads_body, reads_body)
    assert parsed == {*about.body, about.query} - {None}


@pytest.mark.parametrize("route", [route for route in ROUTES if route.about.body], ids=route_name)
def test_an_example_fits_its_schema_and_has_no_unknown_field(route):
    [body] = operation_of(DOCUMENT, route)["requestBody"]["content"].values()
    schema = {**body["schema"], "unevaluatedProperties": False, "components": DOCUMENT["components"]}
    jsonschema.validate(body["example"], schema)


def test_dialects_keep_their_own_schemas_under_readable_names():
    schemas = DOCUMENT["components"]["schemas"]
    assert all(name.isalnum() for name in schemas)
    assert "reasoning_content" in schemas["ChatMessage"]["properties"]
    assert "tool_plan" in schemas["CohereChatMessage"]["properties"]
    assert "num_predict" in schemas["Options"]["properties"]
    assert schemas["V1ChatCompletionsRequest"]["required"] == ["messages"]
    temperature = schemas["V1ChatCompletionsRequest"]["properties"]["temperature"]
    assert {"type": "number", "minimum": 0, "maximum": 2} in temperature["anyOf"]


def test_a_reply_may_be_given_by_its_name():
    def by_name(route):
        return replace(route, about=replace(route.about, reply=route.about.reply.__name__))

    assert describe([by_name(route) if route.about.reply else route for route in ROUTES]) == DOCUMENT
