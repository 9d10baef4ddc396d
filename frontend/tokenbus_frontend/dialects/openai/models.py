"""Lists and describes the served models."""

import time

from starlette.requests import Request

from tokenbus_frontend.fleet.listing import Listing, listing_of
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json


async def list_models(request: Request, pipeline: Pipeline) -> Json:
    models = pipeline.listings()
    # Clients that name no model take the first.
    names = sorted(models, key=lambda name: (models[name].parent is not None, name))
    return {"object": "list", "data": [_describe(name, models[name]) for name in names]}


async def retrieve_model(request: Request, pipeline: Pipeline) -> Json:
    name = request.path_params["model"]
    if not name:
        return await list_models(request, pipeline)
    listed = pipeline.listings().get(name)
    return _describe(name, listed or listing_of(await pipeline.model(name), has_worker=True))


def _describe(name: str, model: Listing) -> Json:
    context = model.card.max_model_len or None
    return {
        "id": name,
        "object": "model",
        "created": model.created,
        "owned_by": "tokenbus",
        "parent": model.parent,
        "max_model_len": context,
        "abilities": model.card.abilities,
        "can_chat": model.can_chat,
        "has_worker": model.has_worker,
        # Anthropic's API has the same path, and its clients read these.
        "type": "model",
        "display_name": name,
        "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(model.created)),
        "lifecycle": "active",
        "max_input_tokens": context and context - 1,
    }
