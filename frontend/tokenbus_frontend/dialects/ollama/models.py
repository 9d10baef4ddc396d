"""Lists and describes the served models. What a model card does not say, such as size, is zero or blank."""

import hashlib

import msgspec
from starlette.requests import Request

from tokenbus_frontend.dialects.common.body import parse_fields
from tokenbus_frontend.dialects.ollama.capabilities import capabilities_of
from tokenbus_frontend.dialects.ollama.clock import timestamp
from tokenbus_frontend.dialects.ollama.names import find_model, tagged
from tokenbus_frontend.fleet.listing import Listing
from tokenbus_frontend.model import Model
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.offload import run_aside

# Clients look for the context length under the architecture's name, whatever that is.
_ARCHITECTURE = "unknown"
# Ollama too gives a far date for a model that stays loaded. Later ones overflow nanosecond clocks.
_NEVER = "2200-01-01T00:00:00Z"


class ShowFields(msgspec.Struct):
    model: str | None = None
    # The older spelling.
    name: str | None = None


async def list_served(request: Request, pipeline: Pipeline) -> Json:
    entries = [
        {**_describe(name, model), "modified_at": timestamp(model.created)}
        for name, model in _served(pipeline)
    ]
    return {"models": entries}


async def list_running(request: Request, pipeline: Pipeline) -> Json:
    entries = [
        {
            **_describe(name, model),
            "expires_at": _NEVER,
            "size_vram": 0,
            "context_length": model.card.max_model_len,
        }
        for name, model in _served(pipeline)
        if model.has_worker
    ]
    return {"models": entries}


async def show(request: Request, pipeline: Pipeline) -> Json:
    fields = parse_fields(await pipeline.read_json(request), ShowFields)
    name, model = await find_model(pipeline, fields.model or fields.name or pipeline.model_name(None))
    card = model.card
    return {
        "modified_at": timestamp(model.created),
        "template": card.chat_templates.get("default", ""),
        "parameters": f"num_ctx {card.max_model_len}",
        "details": _details(model),
        "model_info": {
            "general.architecture": _ARCHITECTURE,
            "general.basename": name,
            f"{_ARCHITECTURE}.context_length": card.max_model_len,
            f"{_ARCHITECTURE}.vocab_size": card.vocab_size,
            **_embedding_length(model),
        },
        "capabilities": await run_aside(lambda: capabilities_of(model)),
    }


def _served(pipeline: Pipeline) -> list[tuple[str, Listing]]:
    models = pipeline.listings()
    # Sorted, `name:latest` comes after `name` and so replaces it, as it does in a look-up.
    return list({tagged(name): models[name] for name in sorted(models)}.items())


def _describe(name: str, model: Listing) -> Json:
    digest = hashlib.sha256(model.card.lineage.encode()).hexdigest()
    return {"name": name, "model": name, "size": 0, "digest": digest, "details": _details(model)}


def _embedding_length(model: Model) -> Json:
    sizes = model.card.vector_sizes
    return (
        {f"{_ARCHITECTURE}.embedding_length": sizes.full} if sizes and "embed" in model.card.abilities else {}
    )


def _details(model: Model | Listing) -> Json:
    blank = dict.fromkeys(("parent_model", "format", "family", "parameter_size", "quantization_level"), "")
    return {**blank, "families": [], "context_length": model.card.max_model_len}
