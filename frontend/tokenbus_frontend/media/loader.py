"""Gives every image of a request its bytes, and refuses what no worker need look at."""

import asyncio
import re
from typing import TYPE_CHECKING

from tokenbus_frontend.media.sources import Inline, Link, decode
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.memory import Claim, unlimited_claim
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.job import Media

if TYPE_CHECKING:
    from tokenbus_frontend.media.fetcher import Fetcher

_SIGNATURES = re.compile(rb"\x89PNG|\xff\xd8\xff|RIFF....WEBP|GIF8", re.DOTALL)
_NO_FETCHING = (
    "is not a data URL, and this server fetches no images or documents. Send it inline, "
    "or start the frontend with its host in --allowed-media-hosts"
)


class ImageLoader:
    def __init__(self, settings: FrontendSettings) -> None:
        self._most_bytes = settings.max_image_bytes
        self._seconds = settings.media_fetch_seconds
        self._fetcher: Fetcher | None = None
        if settings.allowed_media_hosts:
            from tokenbus_frontend.media import fetcher

            self._fetcher = fetcher.Fetcher(settings.allowed_media_hosts)

    async def load(self, prompts: list[Prompt], samples: int, claim: Claim | None = None) -> None:
        """Each sample is a job that carries its prompt's images over the bus, so each counts."""
        room, claim = self._most_bytes // samples, claim or unlimited_claim()
        deadline = asyncio.get_running_loop().time() + self._seconds
        for segments in [prompt.segments for prompt in prompts if prompt.segments]:
            # The latest first, so that it is the oldest of a conversation that find no room.
            for index, image in reversed(list(enumerate(segments))):
                if isinstance(image, Inline | Link):
                    data = await self.bytes_of(image, room, deadline, claim)
                    loaded = segments[index] = Media(image.kind, data, image.field)
                    room -= len(data)
                    self._check(loaded, room, samples)
                    await claim.grow(len(data) * samples)

    async def bytes_of(self, image: Inline | Link, room: int, deadline: float, claim: Claim) -> bytes:
        """They stay claimed."""
        if isinstance(image, Inline):
            await claim.grow(len(image.encoded) * 3 // 4)
            async with claim.borrowing(len(image.encoded)):
                return await decode(image)
        if self._fetcher is None:
            raise invalid(image.field, _NO_FETCHING, code="image_url_not_allowed")
        try:
            async with asyncio.timeout_at(deadline):
                return await self._fetcher.fetch(image, room, claim)
        except TimeoutError:
            problem = f"could not be fetched within {self._seconds:g} s (--media-fetch-seconds)"
            raise invalid(image.field, problem, code="image_fetch_failed") from None

    def _check(self, image: Media, room: int, samples: int) -> None:
        if room < 0:
            each = f", counted once for each of its {samples} samples" if samples > 1 else ""
            problem = f"takes the request's images past {self._most_bytes} bytes{each} (--max-image-bytes)"
            raise invalid(image.field, problem, code="image_too_large")
        if not _SIGNATURES.match(image.data):
            raise invalid(image.field, "is not a PNG, JPEG, WebP or GIF image", code="invalid_image")
