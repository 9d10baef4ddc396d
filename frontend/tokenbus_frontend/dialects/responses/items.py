"""Input items, brought to the one spelling that is stored and listed."""

from typing import Literal

import msgspec

from tokenbus_frontend.dialects.common.body import parse_fields
from tokenbus_frontend.dialects.common.openai_messages import ImageUrl
from tokenbus_frontend.dialects.responses.item_ids import item_id
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import invalid, unsupported

_TEXT_PARTS = ("input_text", "output_text", "text", "reasoning_text", "summary_text", "refusal")


class Part(msgspec.Struct):
    type: str = "input_text"
    text: str | None = None
    refusal: str | None = None
    image_url: str | ImageUrl | None = None
    file_id: str | None = None
    detail: str | None = None


Content = str | list[str | Part]


class Item(msgspec.Struct):
    """The fields of every kind of item. Clients replay items with others too, which pass."""

    type: str | None = None
    id: str | None = None
    status: str | None = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: Content | None = None
    summary: Content | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: str | Json | None = None
    input: str | None = None
    output: Content | None = None


class InputField(msgspec.Struct):
    input: str | list[Item] | None = None


def parse_items(body: Json, response_id: str) -> list[Json]:
    given = body.get("input")
    # First, since the fields of other kinds have other types, and the kind is the better thing to name.
    for index, raw in enumerate(given if isinstance(given, list) else ()):
        kind = raw.get("type") if isinstance(raw, dict) else None
        if isinstance(kind, str) and kind not in _KINDS and kind != "item_reference":
            raise unsupported(f"input[{index}].type", f"is {kind[:50]!r}, which is not supported")
    parsed = parse_fields(body, InputField).input
    items = [Item(role="user", content=parsed)] if isinstance(parsed, str) else parsed or []
    return [_spelled(item, index, response_id) for index, item in enumerate(items)]


def output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _spelled(item: Item, index: int, response_id: str) -> Json:
    path = f"input[{index}]"
    is_bare_id = item.id is not None and item.role is None and item.content is None
    kind = item.type or ("item_reference" if is_bare_id else "message")
    if kind == "item_reference":
        return {"type": kind, "id": _required(item.id, f"{path}.id")}
    id = item.id or item_id(response_id, kind, index, is_input=True)
    status = "incomplete" if item.status == "incomplete" else "completed"
    return {"id": id, "type": kind, "status": status, **_KINDS[kind](item, path)}


def _message(item: Item, path: str) -> Json:
    role = _required(item.role, f"{path}.role")
    if item.content is None and role != "assistant":
        raise invalid(f"{path}.content", "is required")
    if role != "assistant":
        return {"role": role, "content": _input_parts(item.content, f"{path}.content")}
    return {"role": role, "content": [output_text(text) for text in _texts(item.content, f"{path}.content")]}


def _reasoning(item: Item, path: str) -> Json:
    return {
        "summary": _parts("summary_text", _texts(item.summary, f"{path}.summary")),
        "content": _parts("reasoning_text", _texts(item.content, f"{path}.content")),
    }


def _call(item: Item, path: str) -> Json:
    call = {
        "call_id": _required(item.call_id, f"{path}.call_id"),
        "name": _required(item.name, f"{path}.name"),
    }
    if item.namespace:
        call["namespace"] = item.namespace
    if item.type == "custom_tool_call":
        return call | {"input": _required(item.input, f"{path}.input")}
    if isinstance(item.arguments, str):
        return call | {"arguments": item.arguments}
    return call | {"arguments": msgspec.json.encode(item.arguments or {}).decode()}


def _call_output(item: Item, path: str) -> Json:
    if item.output is None:
        raise invalid(f"{path}.output", "is required")
    output = item.output if isinstance(item.output, str) else _input_parts(item.output, f"{path}.output")
    if item.call_id is None and item.name:
        return {"name": item.name, "output": output}
    return {"call_id": _required(item.call_id, f"{path}.call_id"), "output": output}


_KINDS = {
    "message": _message,
    "reasoning": _reasoning,
    "function_call": _call,
    "custom_tool_call": _call,
    "function_call_output": _call_output,
    "custom_tool_call_output": _call_output,
}


def _parts(kind: str, texts: list[str]) -> list[Json]:
    return [{"type": kind, "text": text} for text in texts]


def _input_parts(content: Content | None, path: str) -> list[Json]:
    parts: list[str | Part] = [content] if isinstance(content, str) else content or []
    return [_input_part(part, f"{path}[{index}]") for index, part in enumerate(parts)]


def _input_part(part: str | Part, path: str) -> Json:
    if isinstance(part, str) or part.type != "input_image":
        return {"type": "input_text", "text": _text(part, path)}
    if part.file_id:
        raise unsupported(f"{path}.file_id", "is not supported: send the image in `image_url`")
    url = part.image_url.url if isinstance(part.image_url, ImageUrl) else part.image_url
    url = _required(url, f"{path}.image_url")
    return {"type": "input_image", "image_url": url, "detail": part.detail or "auto"}


def _texts(content: Content | None, path: str) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [_text(part, f"{path}[{index}]") for index, part in enumerate(content or ())]


def _text(part: str | Part, path: str) -> str:
    if isinstance(part, str):
        return part
    if part.type not in _TEXT_PARTS:
        raise unsupported(f"{path}.type", f"is {part.type[:50]!r}, which is not supported here")
    if part.type == "refusal":
        return _required(part.refusal, f"{path}.refusal")
    return _required(part.text, f"{path}.text")


def _required(value: str | None, field: str) -> str:
    if value is None:
        raise invalid(field, "is required")
    return value
