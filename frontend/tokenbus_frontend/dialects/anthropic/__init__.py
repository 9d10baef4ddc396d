"""Anthropic's Messages API."""

from tokenbus_frontend.dialects.anthropic import replies
from tokenbus_frontend.dialects.anthropic.errors import error_body
from tokenbus_frontend.dialects.anthropic.messages import MessagesFields, count_tokens, parse_messages
from tokenbus_frontend.dialects.common.examples import CHAT
from tokenbus_frontend.pipeline.dialect import About, GeneratingRoute, PlainRoute, Route

_MESSAGES = About(
    "Answer a conversation", body=(MessagesFields,), example={**CHAT, "max_tokens": 32}, reply=replies.Message
)
_COUNT = About(
    "Count a conversation's tokens", body=(MessagesFields,), example=CHAT, reply=replies.TokenCount
)

ROUTES: list[Route] = [
    GeneratingRoute(("/v1/messages",), parse_messages, error_body, _MESSAGES),
    PlainRoute("POST", ("/v1/messages/count_tokens",), count_tokens, error_body, _COUNT),
]
