"""The content blocks of a request, and the parts of a message that each stands for."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from tokenbus_frontend.media.sources import document_at, file_of, image_at, image_of
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_frontend.request.stand_in import StandIn, left_out, record_of
from tokenbus_protocol.job import Media

_ONLY_RECORDED = re.compile(
    r".+_tool_(use|result)|tool_(addition|removal)|mcp_tool_listing|fallback|browser_state"
)


class Citations(msgspec.Struct):
    enabled: bool | None = None


class Source(msgspec.Struct, omit_defaults=True):
    type: str
    data: str | None = None
    url: str | None = None
    content: "str | list[Block] | None" = None


class Block(msgspec.Struct, omit_defaults=True):
    """The fields of every type together, so that an unknown type is refused by name and not by shape."""

    type: str
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    id: str | None = None
    name: str | None = None
    input: Json | None = None
    tool_use_id: str | None = None
    # Only the results of server tools are objects.
    content: "str | list[Block] | Json | None" = None
    is_error: bool | None = None
    tool_name: str | None = None
    source: Source | str | None = None
    title: str | None = None
    context: str | None = None
    # A list is what an earlier answer cited.
    citations: Citations | list[Any] | None = None
    toolset_name: str | None = None
    # Only for the record of a block that models here do not know.
    url: str | None = None
    tool: Json | None = None
    tabs: list[Json] | None = None


def required(value: str | None, path: str) -> str:
    if value is None:
        raise invalid(path, "is required")
    return value


def texts_of(content: str | list[Block] | Json | None, path: str) -> list[str]:
    if isinstance(content, str):
        return [content]
    if isinstance(content, dict):
        raise invalid(path, "must be a string or a list of blocks")
    return [text_of(block, f"{path}[{position}]") for position, block in enumerate(content or ())]


def parts_of(content: str | list[Block] | Json | None, path: str) -> list[str | Media]:
    if not isinstance(content, list):
        return [*texts_of(content, path)]
    return [part for at, block in enumerate(content) for part in parts_in(block, f"{path}[{at}]")]


def parts_in(block: Block, path: str) -> list[str | Media]:
    if block.type not in ("document", "search_result"):
        return [part_of(block, path)]
    parts = [*filter(None, [block.title, block.context]), *filter(None, _body_of(block, path))]
    if isinstance(block.citations, Citations) and block.citations.enabled:
        parts.append(
            StandIn("item", b"", f"{path}.citations", "", "is not supported", "unsupported_parameter")
        )
    return parts or [""]


def part_of(block: Block, path: str) -> str | Media:
    if block.type in ("text", "tool_reference", "document", "search_result"):
        return text_of(block, path)
    if _ONLY_RECORDED.fullmatch(block.type):
        details = msgspec.to_builtins(replace(block, id=None, tool_use_id=None, signature=None))
        return record_of(details.pop("type"), details)
    if block.type != "image":
        return left_out("item", f"{path}.type", f"is {block.type[:50]!r}, which is not supported here")
    source = block.source
    if not isinstance(source, Source):
        raise invalid(f"{path}.source", "must be an object")
    if source.type == "base64":
        return image_of(source.data, f"{path}.source.data")
    if source.type == "url":
        return image_at(source.url, f"{path}.source.url")
    return left_out("image", f"{path}.source.type", f"is {source.type[:50]!r}, but must be base64 or url")


def text_of(block: Block, path: str) -> str:
    if block.type == "text":
        return required(block.text, f"{path}.text")
    if block.type == "tool_reference":
        return f"The tool {required(block.tool_name, f'{path}.tool_name')} is available."
    if block.type in ("document", "search_result"):
        parts = parts_in(block, path)
        if len(texts := [part for part in parts if isinstance(part, str)]) == len(parts):
            return "\n".join(texts)
    raise unsupported(f"{path}.type", f"is {block.type[:50]!r}, but only text is supported here")


def _body_of(block: Block, path: str) -> list[str | Media]:
    source = block.source
    if block.type == "search_result" and isinstance(source, str):
        return [source, *parts_of(block.content, f"{path}.content")]
    if block.type == "search_result" or not isinstance(source, Source):
        raise invalid(f"{path}.source", "must be an object in a document, and a string in a search result")
    match source.type:
        case "text":
            return [required(source.data, f"{path}.source.data")]
        case "content":
            return parts_of(source.content, f"{path}.source.content")
        case "base64":
            return [file_of("document", source.data, f"{path}.source.data")]
        case "url":
            return [document_at(source.url, f"{path}.source.url")]
    return [left_out("document", f"{path}.source.type", f"is {source.type[:50]!r}, which is not supported")]
