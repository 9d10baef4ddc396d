"""What clients ask of the server itself."""

import importlib.metadata

from starlette.requests import Request

from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json

_VERSION = importlib.metadata.version("tokenbus")


async def version(request: Request, pipeline: Pipeline) -> Json:
    """The frontend's own, since each worker may run another vLLM."""
    return {"version": _VERSION}
