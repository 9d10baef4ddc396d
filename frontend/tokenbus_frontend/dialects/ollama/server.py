"""What clients ask of the server itself."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import ApiError

# Clients turn features on by this number, so it is Ollama's: its first release with logprobs.
_API_VERSION = "0.12.11"


async def version(request: Request, pipeline: Pipeline) -> Json:
    return {"version": _API_VERSION}


async def greet(request: Request, pipeline: Pipeline) -> Response:
    """Clients recognise an Ollama endpoint by these exact words."""
    return PlainTextResponse("Ollama is running")


async def refuse_management(request: Request, pipeline: Pipeline) -> Json:
    reason = "a model is served by starting `tokenbus worker --model MODEL`"
    raise ApiError(400, f"{request.scope['path'][:200]} is not supported: {reason}", code="unsupported_route")
