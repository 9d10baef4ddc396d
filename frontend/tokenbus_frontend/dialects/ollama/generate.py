"""Parses a request to /api/generate."""

from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.ollama.exchange import Exchange
from tokenbus_frontend.dialects.ollama.fields import UNSUPPORTED, SharedFields
from tokenbus_frontend.dialects.ollama.images import parts_of
from tokenbus_frontend.dialects.ollama.lines import GENERATE
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import Message, PromptSource
from tokenbus_frontend.request.errors import invalid, unsupported

_UNSUPPORTED: Unsupported = {**UNSUPPORTED, "width": (0,), "height": (0,), "steps": (0,)}
_INSTEAD = {
    "suffix": "write the model's fill-in-the-middle tokens into a `raw` prompt",
    "template": "send the finished prompt with `raw`",
    "context": "send the earlier turns to /api/chat",
}
_SPELLING = {"messages": "prompt"}


class GenerateFields(SharedFields, kw_only=True):
    prompt: str | None = None
    system: str | None = None
    images: list[str] | None = None
    raw: bool | None = None


def parse_generate(body: Json) -> Call:
    refuse_unsupported(body, _UNSUPPORTED)
    for field, instead in _INSTEAD.items():
        if body.get(field):
            raise unsupported(field, f"is not supported: {instead}")
    fields = parse_fields(body, GenerateFields)
    request = fields.request(_prompt(fields), _SPELLING)
    return Exchange(fields, request, GENERATE, is_empty=not (fields.prompt or fields.images)).call()


def _prompt(fields: GenerateFields) -> PromptSource:
    text = fields.prompt or ""
    if not fields.raw:
        system = [Message("system", [fields.system])] if fields.system else []
        return fields.conversation([*system, Message("user", parts_of(text, fields.images, "images"))])
    if fields.system or fields.images:
        raise invalid("system" if fields.system else "images", "cannot be combined with `raw`")
    return text
