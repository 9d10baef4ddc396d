"""Puts words in place of what the model cannot read."""

from tokenbus_frontend.request import Conversation, GenerationRequest, Message
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.stand_in import (
    StandIn,
    asked_about,
    left_out,
    media_in,
    request_with,
    with_media_replaced,
)
from tokenbus_protocol.job import Media

MISPLACED_IMAGES = "image_placeholder_mismatch"
# The prompt is built anew for each, so after these all images of the history go at once.
_MOST_BAD_IMAGES = 16
# An empty text would leave an empty line.
_NO_TRACE = Media("", b"")


def readable(messages: list[Message], most_images: int, repairs: set[str]) -> list[Message]:
    """Only images are left, and more than `most_images` only if the request asks about them."""
    if not (media := media_in(messages)):
        return messages
    asked = asked_about(messages)
    for part in asked:
        if isinstance(part, StandIn) and part.problem:
            raise part.refusal()
    images = [part for part in media if part.kind == "image"]
    surplus = set(map(id, images[: _too_many(len(images), most_images)])) - set(map(id, asked))

    def as_read(part: Media) -> str | Media:
        if id(part) in surplus or not (part.kind == "image" or isinstance(part, StandIn)):
            part = left_out(part.kind, part.field)
        if not isinstance(part, StandIn):
            return part
        repairs.add(part.kind)
        return part.text or _NO_TRACE

    messages = with_media_replaced(messages, as_read)
    for message in messages:
        message.parts = [part for part in message.parts if part != _NO_TRACE]
    return messages


def _too_many(images: int, most: int) -> int:
    """The oldest go, half of the room at a time, since each loss ends the cached prefix there."""
    step = max(1, most // 2)
    return max(0, -(-(images - most) // step) * step)


def without_refused_image(request: GenerationRequest, error: ApiError) -> GenerationRequest | None:
    """Only fetching or decoding shows that an image is bad. None if the error is not about one of history."""
    [source, *others] = request.prompts
    if error.status != 400 or others or not isinstance(source, Conversation):
        return None
    media = media_in(source.messages)
    images = [part for part in media if not isinstance(part, StandIn)]
    refused = [image for image in images if image.field == error.field]
    if not refused and error.code in ("engine_refused", MISPLACED_IMAGES):
        refused = images
    asked = set(map(id, asked_about(source.messages)))
    if not (gone := set(map(id, refused)) - asked):
        return None
    if sum(part.kind == "image" for part in media) - len(images) >= _MOST_BAD_IMAGES:
        gone = set(map(id, images)) - asked
    return request_with(request, lambda part: left_out("image", part.field) if id(part) in gone else part)
