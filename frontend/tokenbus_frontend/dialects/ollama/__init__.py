"""Ollama's API."""

from tokenbus_frontend.dialects.common.examples import CHAT, MODEL, MODEL_WITH, QUESTION
from tokenbus_frontend.dialects.ollama import models, replies, server
from tokenbus_frontend.dialects.ollama.chat import ChatFields, parse_chat
from tokenbus_frontend.dialects.ollama.embed import (
    EmbedFields,
    OlderEmbedFields,
    parse_embed,
    parse_older_embed,
)
from tokenbus_frontend.dialects.ollama.encoder import OllamaEncoder, error_body
from tokenbus_frontend.dialects.ollama.generate import GenerateFields, parse_generate
from tokenbus_frontend.dialects.ollama.options import OptionsField
from tokenbus_frontend.pipeline.dialect import About, GeneratingRoute, PlainRoute, Route, refusing

_SHORT = {"stream": False, "options": {"num_predict": 32}}
_CHAT = About(
    "Answer a conversation",
    body=(ChatFields, OptionsField),
    example={**CHAT, **_SHORT},
    reply=replies.ChatReply,
    stream_media_type=OllamaEncoder.media_type,
)
_GENERATE = About(
    "Answer a prompt",
    body=(GenerateFields, OptionsField),
    example={"model": MODEL, "prompt": QUESTION, **_SHORT},
    reply=replies.GenerateReply,
    stream_media_type=OllamaEncoder.media_type,
)
_EMBED = About(
    "Embed texts",
    body=(EmbedFields,),
    example={"model": MODEL_WITH["embed"], "input": [QUESTION]},
    reply=replies.EmbedReply,
    stream_media_type=None,
)
_OLDER_EMBED = About(
    "Embed one text, in the older way",
    body=(OlderEmbedFields,),
    example={"model": MODEL_WITH["embed"], "prompt": QUESTION},
    reply=replies.OlderEmbedReply,
    stream_media_type=None,
)
_TAGS = About("List the served models", reply=replies.ModelList)
_RUNNING = About("List the served models as loaded ones", reply=replies.ModelList)
_SHOW = About(
    "Describe a model", body=(models.ShowFields,), example={"model": MODEL}, reply=replies.ModelDetails
)
_VERSION = About("Show the version of Ollama whose API this is", reply=replies.Version)
_GREETING = About("Greet as Ollama does", reply_media_type="text/plain")
_MANAGEMENT = refusing("managing models")
_MANAGEMENT_PATHS = ("/api/pull", "/api/push", "/api/create", "/api/copy", "/api/blobs/{digest}")

ROUTES: list[Route] = [
    GeneratingRoute(("/api/chat",), parse_chat, error_body, _CHAT),
    GeneratingRoute(("/api/generate",), parse_generate, error_body, _GENERATE),
    GeneratingRoute(("/api/embed",), parse_embed, error_body, _EMBED),
    GeneratingRoute(("/api/embeddings",), parse_older_embed, error_body, _OLDER_EMBED),
    PlainRoute("GET", ("/api/tags",), models.list_served, error_body, _TAGS),
    PlainRoute("GET", ("/api/ps",), models.list_running, error_body, _RUNNING),
    PlainRoute("POST", ("/api/show",), models.show, error_body, _SHOW),
    PlainRoute("GET", ("/api/version",), server.version, error_body, _VERSION),
    PlainRoute("GET", ("/",), server.greet, error_body, _GREETING),
    PlainRoute("POST", _MANAGEMENT_PATHS, server.refuse_management, error_body, _MANAGEMENT),
    PlainRoute("DELETE", ("/api/delete",), server.refuse_management, error_body, _MANAGEMENT),
]
