"""Gives a model the text of a request's documents: PDFs and text files."""

import asyncio
import hashlib
import sys
from collections import OrderedDict
from subprocess import DEVNULL, PIPE

from tokenbus_frontend.media.loader import ImageLoader
from tokenbus_frontend.media.sources import Inline, Link
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.memory import Claim
from tokenbus_frontend.request.offload import Turns, run_aside
from tokenbus_frontend.request.stand_in import StandIn, left_out, media_of, request_with
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.job import Media

MOST_DOCUMENTS = 16
# About half of the context, so that one document cannot end a conversation.
_BYTES_PER_CONTEXT_TOKEN = 2
_MOST_TEXT_BYTES = 2**20
_REMEMBERED_BYTES = 16 * 2**20
_BYTES_PER_ENTRY = 256
_READERS = 2
_CUT = "\n[The rest of the document is left out: it is too long.]"


class DocumentReader:
    def __init__(self, settings: FrontendSettings, loader: ImageLoader) -> None:
        self._settings = settings
        self._loader = loader
        self._readers = asyncio.Semaphore(_READERS)
        self._reader_turns = Turns(_READERS)
        # Agents send a PDF again on every turn. The least recently used is first.
        self._texts: OrderedDict[tuple[str | None, int, bytes], bytes] = OrderedDict()
        self._remembered = 0

    async def read(self, request: GenerationRequest, context: int, claim: Claim) -> GenerationRequest:
        """The request with text, or a stand-in, for each document."""
        documents = [
            part for part in media_of(request) if part.kind == "document" and isinstance(part, Inline | Link)
        ]
        if not documents:
            return request
        most = min(_MOST_TEXT_BYTES, _BYTES_PER_CONTEXT_TOKEN * context)
        deadline = asyncio.get_running_loop().time() + self._settings.media_fetch_seconds
        problem = f"is one document too many: only the last {MOST_DOCUMENTS} are read"
        read: dict[int, str | Media] = {id(each): _unread(each, problem) for each in documents}
        for document in documents[-MOST_DOCUMENTS:]:
            before = claim.size
            text = read[id(document)] = await self._text_of(
                document, most, request.cache_salt, deadline, claim
            )
            claim.shrink(claim.size - before)
            await claim.grow(sys.getsizeof(text.text if isinstance(text, StandIn) else text))
        return request_with(request, lambda part: read.get(id(part), part))

    async def _text_of(
        self, document: Inline | Link, most: int, salt: str | None, deadline: float, claim: Claim
    ) -> str | Media:
        limit = self._settings.max_body_bytes
        try:
            data = await self._loader.bytes_of(document, limit, deadline, claim)
        except ApiError as error:
            if error.field is None:
                raise  # The document is not at fault: memory is short.
            return left_out("document", document.field, error.message.partition("` ")[2], error.code)
        if len(data) > limit:
            return _unread(document, f"is over {limit} bytes (--max-body-bytes)")
        if b"%PDF-" in data[:1024] and not (data := await self._pdf_text(data, most, salt)):
            return _unread(document, "is a PDF with no text to read: it is scanned, locked or damaged")
        if b"\0" in data[:most]:
            return _unread(document, "is neither a PDF nor text in UTF-8")
        text = data[:most].decode("utf-8-sig", errors="replace")
        return text if len(data) <= most else StandIn("document", b"", document.field, text + _CUT)

    async def _pdf_text(self, pdf: bytes, most: int, salt: str | None) -> bytes:
        key = (salt, most, (await run_aside(lambda: hashlib.sha256(pdf))).digest())
        if key not in self._texts:
            async with self._reader_turns.take(), self._readers:
                text = await _extract(pdf, most)
            if key not in self._texts:
                self._texts[key] = text
                self._remembered += len(text) + _BYTES_PER_ENTRY
        self._texts.move_to_end(key)
        while self._remembered > _REMEMBERED_BYTES:
            self._remembered -= len(self._texts.popitem(last=False)[1]) + _BYTES_PER_ENTRY
        return self._texts[key]


async def _extract(pdf: bytes, most: int) -> bytes:
    command = (sys.executable, "-P", "-m", "tokenbus_frontend.media.pdf_text", str(most))
    reader = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    try:
        text, _ = await reader.communicate(pdf)
    finally:
        if reader.returncode is None:
            reader.kill()
    return b"" if reader.returncode else text.replace(b"\0", b"")


def _unread(document: Media, problem: str) -> StandIn:
    return left_out("document", document.field, problem, "invalid_document")
