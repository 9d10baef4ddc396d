"""The route table. A new API is a folder under `dialects/` and a line here."""

from tokenbus_frontend import openapi
from tokenbus_frontend.console import chat as console
from tokenbus_frontend.dialects import anthropic, batches, cohere, control, ollama, openai, responses, vllm
from tokenbus_frontend.dialects.batches.run import BatchRunner
from tokenbus_frontend.dialects.responses import websocket
from tokenbus_frontend.dialects.responses.background.run import run_response
from tokenbus_frontend.pipeline.dialect import Route
from tokenbus_frontend.pipeline.socket_route import SocketRoute
from tokenbus_frontend.pipeline.work import Handler
from tokenbus_frontend.store.queue import Kind

ROUTES: list[Route] = [
    *openai.ROUTES,
    *responses.ROUTES,
    *batches.ROUTES,
    *anthropic.ROUTES,
    *ollama.ROUTES,
    *cohere.ROUTES,
    *vllm.ROUTES,
    *control.ROUTES,
    *openapi.ROUTES,
    *console.ROUTES,
]
SOCKET_ROUTES: list[SocketRoute] = [websocket.ROUTE]
WORK: dict[Kind, Handler] = {"response": run_response, "batch": BatchRunner(ROUTES).run}
