"""Lists and describes the served models."""

import time

from starlette.requests import Request

from tokenbus_frontend.model import Model
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json


async def list_models(request: Request, pipeline: Pipeline) -> Json:
    models = pipeline.models()
    return {"object": "list", "data": [_describe(name, models[name]) for name in sorted(models)]}


async def retrieve_model(request: Request, pipeline: Pipeline) -> Json:
    name = request.path_params["model"]
    if not name:
        return await list_models(request, pipeline)
    return _describe(name, await pipeline.model(name))


def _describe(name: str, model: Model) -> Json:
    return {
        "id": name,
        "object": "model",
        "created": model.created,
        "owned_by": "tokenbus",
        "max_model_len": model.card.max_model_len,
        "abilities": model.card.abilities,
        "can_chat": model.can_chat,
        # Anthropic's API has the same path, and its clients read these.
        "type": "model",
        "display_name": name,
        "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(model.created)),
        "lifecycle": "active",
        "max_input_tokens": model.card.max_model_len - 1,
    }
