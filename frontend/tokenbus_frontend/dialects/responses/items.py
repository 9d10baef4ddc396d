"""Input items, brought to the one spelling that is stored and listed."""

from typing import Literal, cast

import msgspec
from msgspec.structs import replace

from tokenbus_frontend.dialects.common.body import parse_fields
from tokenbus_frontend.dialects.common.openai_messages import ImageUrl
from tokenbus_frontend.dialects.responses.item_ids import item_id
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import ApiError, invalid
from tokenbus_frontend.request.stand_in import left_out

_TEXT_PARTS = ("input_text", "output_text", "text", "reasoning_text", "summary_text", "refusal")


class Part(msgspec.Struct):
    type: str = "input_text"
    text: str | None = None
    refusal: str | None = None
    image_url: str | ImageUrl | None = None
    file_id: str | None = None
    detail: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None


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
    """Other kinds than ours are kept as they came, since their fields have other types."""
    given = body.get("input")
    if not isinstance(given, list):
        text = parse_fields(body, InputField).input
        return [_spelled(Item(role="user", content=text), 0, response_id)] if isinstance(text, str) else []
    parsed = parse_fields({"input": [{} if _is_foreign(raw) else raw for raw in given]}, InputField).input
    return [
        _with_id(raw, index, response_id) if _is_foreign(raw) else _spelled(item, index, response_id)
        for index, (raw, item) in enumerate(zip(given, cast(list[Item], parsed), strict=True))
    ]


def parse_content(content: object, path: str) -> list[Json]:
    """That of a foreign item, which nothing has checked."""
    try:
        return _input_parts(msgspec.convert(content, Content | None), path)
    except (msgspec.ValidationError, ApiError):
        return [{"type": "input_text", "text": msgspec.json.encode(content).decode()}]


def _is_foreign(raw: object) -> bool:
    kind = raw.get("type") if isinstance(raw, dict) else None
    return isinstance(kind, str) and kind not in _KINDS and kind != "item_reference"


def _with_id(raw: Json, index: int, response_id: str) -> Json:
    has_one = raw.get("id") and isinstance(raw["id"], str)
    return raw if has_one else raw | {"id": item_id(response_id, "message", index, is_input=True)}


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
    if item.call_id is None:
        return {"name": item.name, "output": output}
    return {"call_id": item.call_id, "output": output}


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
    if isinstance(part, str) or part.type in _TEXT_PARTS:
        return {"type": "input_text", "text": _text(part, path)}
    if part.type in ("input_image", "computer_screenshot"):
        url = part.image_url.url if isinstance(part.image_url, ImageUrl) else part.image_url
        stored = {"file_id": part.file_id} if part.file_id else {}
        return {"type": "input_image", "image_url": url, "detail": part.detail or "auto", **stored}
    # The first release's frontends read the `text` of any part but an image.
    fields = msgspec.to_builtins(replace(part, text=left_out("item", path).text))
    return {name: value for name, value in fields.items() if value is not None}


def _texts(content: Content | None, path: str) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [_text(part, f"{path}[{index}]") for index, part in enumerate(content or ())]


def _text(part: str | Part, path: str) -> str:
    if isinstance(part, str):
        return part
    if part.type not in _TEXT_PARTS:
        return left_out("item", path).text
    if part.type == "refusal":
        return _required(part.refusal, f"{path}.refusal")
    return _required(part.text, f"{path}.text")


def _required(value: str | None, field: str) -> str:
    if value is None:
        raise invalid(field, "is required")
    return value
