"""Cohere's v2 chat, at its own path and at vLLM's."""

from tokenbus_frontend.dialects.cohere import replies
from tokenbus_frontend.dialects.cohere.chat import ChatFields, parse_chat
from tokenbus_frontend.dialects.common.examples import CHAT
from tokenbus_frontend.pipeline.dialect import About, GeneratingRoute, Json, Route
from tokenbus_frontend.request.errors import ApiError

_CHAT = About(
    "Answer a conversation", body=(ChatFields,), example={**CHAT, "max_tokens": 32}, reply=replies.ChatReply
)


def error_body(error: ApiError) -> Json:
    return {"message": error.message}


ROUTES: list[Route] = [GeneratingRoute(("/v2/chat", "/cohere/v2/chat"), parse_chat, error_body, _CHAT)]
