"""The content blocks of a request, and the text or image that each stands for."""

from typing import Any

import msgspec

from tokenbus_frontend.media.sources import image_at, image_of
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_protocol.job import Media


class Citations(msgspec.Struct):
    enabled: bool | None = None


class Source(msgspec.Struct):
    type: str
    data: str | None = None
    url: str | None = None
    content: "str | list[Block] | None" = None


class Block(msgspec.Struct):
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
    return [part_of(block, f"{path}[{position}]") for position, block in enumerate(content)]


def part_of(block: Block, path: str) -> str | Media:
    if block.type != "image":
        return text_of(block, path)
    source = block.source
    if not isinstance(source, Source):
        raise invalid(f"{path}.source", "must be an object")
    if source.type == "base64":
        return image_of(source.data, f"{path}.source.data")
    if source.type == "url":
        return image_at(source.url, f"{path}.source.url")
    raise unsupported(f"{path}.source.type", f"is {source.type[:50]!r}, but must be base64 or url")


def text_of(block: Block, path: str) -> str:
    if block.type == "text":
        return required(block.text, f"{path}.text")
    if block.type == "tool_reference":
        return f"The tool {required(block.tool_name, f'{path}.tool_name')} is available."
    if block.type not in ("document", "search_result"):
        raise unsupported(f"{path}.type", f"is {block.type[:50]!r}, which is not supported here")
    if isinstance(block.citations, Citations) and block.citations.enabled:
        raise unsupported(f"{path}.citations")
    return "\n".join(filter(None, [block.title, block.context, *_body_of(block, path)]))


def _body_of(block: Block, path: str) -> list[str]:
    source = block.source
    if block.type == "search_result" and isinstance(source, str):
        return [source, *texts_of(block.content, f"{path}.content")]
    if block.type == "search_result" or not isinstance(source, Source):
        raise invalid(f"{path}.source", "must be an object in a document, and a string in a search result")
    if source.type == "text":
        return [required(source.data, f"{path}.source.data")]
    if source.type == "content":
        return texts_of(source.content, f"{path}.source.content")
    raise unsupported(f"{path}.source.type", f"is {source.type[:50]!r}, but only text is supported")
