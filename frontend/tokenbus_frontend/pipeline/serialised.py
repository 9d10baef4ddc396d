"""A request as bytes, so that another process can prepare and run it."""

from typing import Any

import msgspec

from tokenbus_frontend.media.sources import Inline, Link
from tokenbus_frontend.request import Conversation, GenerationRequest
from tokenbus_frontend.request.stand_in import StandIn
from tokenbus_frontend.tasks.beam_search import BeamSearch
from tokenbus_frontend.tasks.classify import Classify, Rerank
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
    request.task = msgspec.convert(
        fields["task"], Generate | BeamSearch | Embed | Classify | Rerank | Transcribe | None
    )
    for source, written in zip(request.prompts, fields["prompts"], strict=True):
        if isinstance(source, Conversation):
            for message, turn in zip(source.messages, written["messages"], strict=True):
                message.parts = [part if isinstance(part, str) else _media(part) for part in turn["parts"]]
    return request


def _media(fields: dict[str, Any]) -> Media:
    shapes: dict[str, type[Media]] = {"encoded": Inline, "url": Link, "text": StandIn}
    return msgspec.convert(fields, next((shape for key, shape in shapes.items() if key in fields), Media))
