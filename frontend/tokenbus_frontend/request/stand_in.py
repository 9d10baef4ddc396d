"""What a conversation holds and no model here can take, with the text that a model gets in its place."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from tokenbus_frontend.request import Conversation, GenerationRequest, Message
from tokenbus_frontend.request.errors import ApiError, invalid
from tokenbus_protocol.job import Media

_LONGEST_RECORD = 2000
_NOUNS = {"image": "An image", "document": "A document", "audio": "A recording", "item": "An attachment"}


class StandIn(Media, frozen=True):
    """Its `kind` is the name of the repair."""

    text: str = ""
    # Why it is refused where the request asks about it, and is not just history. Empty if it never is.
    problem: str = ""
    code: str | None = None

    def refusal(self) -> ApiError:
        return invalid(self.field, self.problem, code=self.code)


def left_out(kind: str, field: str, problem: str = "", code: str | None = "unsupported_parameter") -> StandIn:
    return StandIn(kind, b"", field, f"[{_NOUNS[kind]} is left out here: you cannot read it.]", problem, code)


def record_of(name: str, details: dict[str, Any]) -> StandIn:
    """Of something that only another server understands, such as its own tool's run."""
    try:
        text = f"{name}: {msgspec.json.encode(details).decode()}" if details else name
    except RecursionError:
        text = name
    cut = "..." if len(text) > _LONGEST_RECORD else ""
    return StandIn("item", b"", "", f"[Record of {text[:_LONGEST_RECORD]}{cut}]")


def media_in(messages: list[Message]) -> list[Media]:
    return [part for message in messages for part in message.parts if not isinstance(part, str)]


def media_of(request: GenerationRequest) -> list[Media]:
    media = []
    for source in request.prompts:
        if isinstance(source, Conversation):
            media += media_in(source.messages)
    return media


def asked_about(messages: list[Message]) -> list[Media]:
    """Those of the very last message. By the next turn they are history, so they may be refused."""
    if not messages or (last := messages[-1]).role in ("tool", "assistant"):
        return []
    return [part for part in last.parts[last.earlier_parts :] if not isinstance(part, str)]


def with_media_replaced(messages: list[Message], by: Callable[[Media], str | Media]) -> list[Message]:
    return [
        replace(message, parts=[part if isinstance(part, str) else by(part) for part in message.parts])
        for message in messages
    ]


def request_with(request: GenerationRequest, by: Callable[[Media], str | Media]) -> GenerationRequest:
    prompts = [
        replace(each, messages=with_media_replaced(each.messages, by))
        if isinstance(each, Conversation)
        else each
        for each in request.prompts
    ]
    return replace(request, prompts=prompts)
