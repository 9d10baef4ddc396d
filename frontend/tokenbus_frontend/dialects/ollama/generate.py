"""Parses a request to /api/generate."""

from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.ollama.context import unpack_context
from tokenbus_frontend.dialects.ollama.exchange import Exchange
from tokenbus_frontend.dialects.ollama.fields import UNSUPPORTED, SharedFields
from tokenbus_frontend.dialects.ollama.images import parts_of
from tokenbus_frontend.dialects.ollama.lines import GENERATE
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import Message
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_frontend.tasks.generate import Generate

_UNSUPPORTED: Unsupported = {**UNSUPPORTED, "width": (0,), "height": (0,), "steps": (0,)}
_SPELLING = {"messages": "prompt"}


class GenerateFields(SharedFields, kw_only=True):
    prompt: str | None = None
    system: str | None = None
    images: list[str] | None = None
    raw: bool | None = None
    suffix: str | None = None
    context: list[int] | None = None


def parse_generate(body: Json) -> Call:
    refuse_unsupported(body, _UNSUPPORTED)
    if body.get("template"):
        raise unsupported("template", "is not supported: send the finished prompt with `raw`")
    fields = parse_fields(body, GenerateFields)
    turns = None if fields.raw or fields.suffix else _turns(fields)
    request = fields.request(fields.conversation([*turns]) if turns else _raw_prompt(fields), _SPELLING)
    if fields.suffix:
        request.task = Generate(fields.suffix)
    is_empty = not (fields.prompt or fields.images or fields.suffix)
    return Exchange(fields, request, GENERATE, is_empty=is_empty, turns=turns).call()


def _turns(fields: GenerateFields) -> list[Message]:
    turns = unpack_context(fields.context) if fields.context else []
    if fields.system:
        turns = [Message("system", [fields.system]), *(turn for turn in turns if turn.role != "system")]
    return [*turns, Message("user", parts_of(fields.prompt or "", fields.images, "images"))]


def _raw_prompt(fields: GenerateFields) -> str:
    for field in ("system", "images", "context"):
        if getattr(fields, field):
            raise invalid(field, f"cannot be combined with `{'raw' if fields.raw else 'suffix'}`")
    return fields.prompt or ""
