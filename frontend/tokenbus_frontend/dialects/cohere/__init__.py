"""Cohere's chat, rerank and embed, at its own paths and at vLLM's."""

from tokenbus_frontend.dialects.cohere import replies
from tokenbus_frontend.dialects.cohere.chat import ChatFields, parse_chat
from tokenbus_frontend.dialects.cohere.embed import EmbedTextsFields, parse_embed
from tokenbus_frontend.dialects.cohere.rerank import RerankFields, parse_rerank, parse_rerank_v2
from tokenbus_frontend.dialects.common import openai_errors
from tokenbus_frontend.dialects.common.examples import CHAT, DOCUMENTS, MODEL_WITH, QUESTION
from tokenbus_frontend.pipeline.dialect import About, GeneratingRoute, Json, Route
from tokenbus_frontend.request.errors import ApiError

_CHAT = About(
    "Answer a conversation", body=(ChatFields,), example={**CHAT, "max_tokens": 32}, reply=replies.ChatReply
)
_RERANK = About(
    "Sort documents by their relevance to a query",
    body=(RerankFields,),
    example={"model": MODEL_WITH["rerank"], "query": QUESTION, "documents": DOCUMENTS},
    reply=replies.Ranking,
    stream_media_type=None,
)
_EMBED = About(
    "Embed texts",
    body=(EmbedTextsFields,),
    example={"model": MODEL_WITH["embed"], "texts": DOCUMENTS, "input_type": "search_document"},
    reply=replies.EmbeddedTexts,
    stream_media_type=None,
)


def error_body(error: ApiError) -> Json:
    return {"message": error.message}


ROUTES: list[Route] = [
    GeneratingRoute(("/v2/chat", "/cohere/v2/chat"), parse_chat, error_body, _CHAT),
    GeneratingRoute(("/v2/embed",), parse_embed, error_body, _EMBED),
    GeneratingRoute(("/v2/rerank",), parse_rerank_v2, error_body, _RERANK),
    GeneratingRoute(("/v1/rerank", "/rerank"), parse_rerank, openai_errors.error_body, _RERANK),
]
