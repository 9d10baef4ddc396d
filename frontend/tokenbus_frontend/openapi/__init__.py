"""The OpenAPI description of every route, derived from the route table."""

import functools
from typing import Any

import orjson
from starlette.requests import Request
from starlette.responses import Response

from tokenbus_frontend.dialects.common.examples import MODEL, MODEL_WITH
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.openapi.document import describe
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import About, PlainRoute, Route
from tokenbus_frontend.request.offload import run_aside


async def serve_description(request: Request, pipeline: Pipeline) -> Response:
    """Its examples name a model that the caller may use, so that they work as they stand."""
    text, models = await run_aside(lambda: _rendered(request.app)), pipeline.models()
    for ability, placeholder in MODEL_WITH.items():
        able = [name for name, model in models.items() if ability in model.card.abilities]
        text = text.replace(orjson.dumps(placeholder), orjson.dumps(min(able or models, default=MODEL)))
    return Response(text, media_type="application/json")


@functools.cache
def _rendered(app: Any) -> bytes:
    return orjson.dumps(describe(app.table))


ROUTES: list[Route] = [
    PlainRoute("GET", ("/openapi.json",), serve_description, error_body, About("Describe every route"))
]
