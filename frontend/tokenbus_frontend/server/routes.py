"""The route table. A new API is a folder under `dialects/` and a line here."""

from tokenbus_frontend import openapi
from tokenbus_frontend.console import chat as console
from tokenbus_frontend.dialects import anthropic, cohere, control, ollama, openai, responses, vllm
from tokenbus_frontend.dialects.responses import websocket
from tokenbus_frontend.pipeline.dialect import Route
from tokenbus_frontend.pipeline.socket_route import SocketRoute

ROUTES: list[Route] = [
    *openai.ROUTES,
    *responses.ROUTES,
    *anthropic.ROUTES,
    *ollama.ROUTES,
    *cohere.ROUTES,
    *vllm.ROUTES,
    *control.ROUTES,
    *openapi.ROUTES,
    *console.ROUTES,
]
SOCKET_ROUTES: list[SocketRoute] = [websocket.ROUTE]
