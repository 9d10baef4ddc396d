"""The model's tokenizer, for clients such as lm-eval that have no copy of it."""

import msgspec
from starlette.requests import Request

from tokenbus_frontend.dialects.common.body import parse_fields, parse_query, refuse_unsupported
from tokenbus_frontend.dialects.common.openai_messages import (
    UNSUPPORTED_CONVERSATION,
    ChatMessage,
    TemplateFields,
    parse_messages,
)
from tokenbus_frontend.dialects.common.token_text import token_text
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Conversation
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.offload import run_aside
from tokenbus_frontend.request.validation import validate_conversation

MAX_DETOKENIZED_TOKENS = 2**21


class TokenizeFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    prompt: str | None = None
    add_special_tokens: bool | None = None
    return_token_strs: bool | None = None


class TokenizedChat(TemplateFields, kw_only=True):
    messages: list[ChatMessage] | None = None


class InfoQuery(msgspec.Struct):
    model: str = ""


class DetokenizeFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    tokens: list[int]


async def tokenize(request: Request, pipeline: Pipeline) -> Json:
    body = await pipeline.read_json(request)
    fields = parse_fields(body, TokenizeFields)
    source = _source(body, fields.prompt)
    model, ids = await pipeline.tokenize(fields.model or None, source, fields.add_special_tokens)
    texts = None
    if fields.return_token_strs:
        raw = model.outputs.vocabulary.raw
        texts = await run_aside(lambda: [token_text(raw(token)) for token in ids])
    return {"count": len(ids), "max_model_len": model.card.max_model_len, "tokens": ids, "token_strs": texts}


async def detokenize(request: Request, pipeline: Pipeline) -> Json:
    fields = parse_fields(await pipeline.read_json(request), DetokenizeFields)
    ids = fields.tokens
    if len(ids) > MAX_DETOKENIZED_TOKENS:
        raise invalid("tokens", f"may have at most {MAX_DETOKENIZED_TOKENS} ids, got {len(ids)}")
    model = await pipeline.model(fields.model or None)
    if ids and not 0 <= min(ids) <= max(ids) < model.card.vocab_size:
        raise invalid("tokens", f"must be token ids from 0 to {model.card.vocab_size - 1}")
    return {"prompt": await run_aside(lambda: model.outputs.vocabulary.decode(ids))}


async def tokenizer_info(request: Request, pipeline: Pipeline) -> Json:
    card = (await pipeline.model(parse_query(request, InfoQuery).model or None)).card
    return {
        **card.special_tokens,
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": card.max_model_len,
        "chat_template": card.chat_templates.get("default"),
    }


def _source(body: Json, prompt: str | None) -> Conversation | str:
    if (prompt is None) == (not body.get("messages")):
        raise invalid("prompt", "or `messages` is required, but not both")
    if prompt is not None:
        return prompt
    refuse_unsupported(body, UNSUPPORTED_CONVERSATION)
    chat = parse_fields(body, TokenizedChat)
    conversation = chat.conversation_of(parse_messages(chat.messages or []))
    validate_conversation(conversation)
    return conversation
