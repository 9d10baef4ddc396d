"""Ollama's model names, in which `name` and `name:latest` are the same."""

from tokenbus_frontend.model import Model
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.request.errors import ApiError

_DEFAULT_TAG = ":latest"


def tagged(name: str) -> str:
    return name if ":" in name else name + _DEFAULT_TAG


async def find_model(pipeline: Pipeline, name: str) -> tuple[str, Model]:
    """The served name and its model. The exact spelling wins, since a served name may have a tag."""
    other = name.removesuffix(_DEFAULT_TAG) if name.endswith(_DEFAULT_TAG) else name + _DEFAULT_TAG
    if not pipeline.has_name(name) and pipeline.has_name(other):
        # Or a route's pattern would take it.
        return other, await pipeline.model(other)
    try:
        return name, await pipeline.model(name)
    except ApiError as error:
        if error.status != 404 or not other.strip():
            raise
        unknown = error
    try:
        return other, await pipeline.model(other)
    except ApiError as error:
        raise unknown if error.status == 404 else error from None
