"""A request as bytes, so that another process can prepare and run it."""

from typing import Any

import msgspec

from tokenbus_frontend.media.sources import Inline, Link
from tokenbus_frontend.request import Conversation, GenerationRequest
from tokenbus_frontend.tasks.embed import Embed
from tokenbus_frontend.tasks.generate import Generate
from tokenbus_frontend.tasks.transcribe import Transcribe
from tokenbus_protocol.job import Media


def serialise(request: GenerationRequest) -> bytes:
    return msgspec.msgpack.encode(request)


def rebuild(data: bytes) -> GenerationRequest:
    """Tasks and images are of types that the request's own annotations, a layer below, cannot name."""
    fields = msgspec.msgpack.decode(data)
    request = msgspec.convert(fields | {"task": None}, GenerationRequest)
    request.task = msgspec.convert(fields["task"], Generate | Embed | Transcribe | None)
    for source, written in zip(request.prompts, fields["prompts"], strict=True):
        if isinstance(source, Conversation):
            for message, turn in zip(source.messages, written["messages"], strict=True):
                message.parts = [part if isinstance(part, str) else _image(part) for part in turn["parts"]]
    return request


def _image(fields: dict[str, Any]) -> Media:
    return msgspec.convert(fields, Inline if "encoded" in fields else Link if "url" in fields else Media)
