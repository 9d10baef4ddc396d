"""The routes of /v1/files. An upload is a journal of its bytes. A batch's files are views of its results."""

import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Literal

import msgspec
from starlette.requests import Request

from tokenbus_frontend.dialects.batches.listing import page_of
from tokenbus_frontend.dialects.batches.replies import DeletedFile, File, dated_id
from tokenbus_frontend.dialects.batches.results import read_results, results_of
from tokenbus_frontend.dialects.common.body import parse_form_fields, parse_query
from tokenbus_frontend.http.body import stream_body
from tokenbus_frontend.http.form import Form
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.dialect import Json, Streamed
from tokenbus_frontend.pipeline.reply import Sink
from tokenbus_frontend.request.errors import ApiError, invalid
from tokenbus_frontend.store.journal import Journal
from tokenbus_frontend.store.journals import Journals

MOST_BYTES = 200 * 2**20
PARTS = ("output", "error")

# An hour to 30 days, as OpenAI has it.
Lifetime = Annotated[int, msgspec.Meta(ge=3600, le=30 * 86400)]

_MOST_OTHER_BYTES = 64 * 1024
_BUFFER_BYTES = 256 * 1024
# The buffer, a read that joins it, and the messages made of them.
_UPLOAD_MEMORY = 8 * _BUFFER_BYTES
# After which an upload whose frontend has died is removed.
_STALLED_SECONDS = 3600
_LONGEST_NAME = 255


class UploadFields(msgspec.Struct):
    file: bytes
    purpose: Literal["batch"]
    anchor: Literal["created_at"] | None = msgspec.field(default=None, name="expires_after[anchor]")
    seconds: Lifetime | None = msgspec.field(default=None, name="expires_after[seconds]")


class FileQuery(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 10_000
    order: Literal["asc", "desc"] = "desc"
    after: str = ""
    purpose: str = ""


class Held(msgspec.Struct):
    # None until the upload is whole.
    file: File | None = None
    # The batch whose results it shows.
    batch: str | None = None


async def upload(request: Request, pipeline: Pipeline) -> Json:
    journals, owner, id = pipeline.journals, pipeline.visit.owner, dated_id("file-")
    form = Form(request.scope, "file")
    await journals.require()
    await pipeline.visit.claim.grow(_UPLOAD_MEMORY)
    announced = min(int(request.headers.get("content-length", 0)), MOST_BYTES)
    journal, size = await journals.begin(owner, id, Held, announced), 0
    try:
        # Its sweep would take an empty journal for a deleted one.
        await journal.append(Held(), expires_at=time.time() + _STALLED_SECONDS)
        async for data in _uploaded(request, form):
            size += len(data)
            async with journals.growing(owner, journal, len(data)):
                await journal.append(Held(), data, time.time() + _STALLED_SECONDS)
        fields = parse_form_fields(
            form.end() | ({} if form.filename is None else {"file": b""}), UploadFields
        )
        if not size:
            raise invalid("file", "is empty")
        now, name = int(time.time()), (form.filename or "upload")[:_LONGEST_NAME]
        expires_at = now + (fields.seconds or pipeline.settings.store_expiry_seconds)
        file = File(id=id, bytes=size, created_at=now, expires_at=expires_at, filename=name, purpose="batch")
        await journal.append(Held(file), expires_at=expires_at)
    except BaseException:
        await journals.discard(journal)
        raise
    return _shown(file)


async def _uploaded(request: Request, form: Form) -> AsyncIterator[bytes]:
    buffer, read, size = bytearray(), 0, 0
    async for chunk in stream_body(request.scope, request.receive, MOST_BYTES + _MOST_OTHER_BYTES):
        data = form.feed(chunk)
        buffer += data
        read, size = read + len(chunk), size + len(data)
        if size > MOST_BYTES:
            raise ApiError(413, f"The file is larger than {MOST_BYTES} bytes", code="request_too_large")
        if read - size > _MOST_OTHER_BYTES:
            message = f"The form has over {_MOST_OTHER_BYTES} bytes that are not in the field `file`"
            raise ApiError(413, message, code="request_too_large")
        while len(buffer) >= _BUFFER_BYTES:
            yield bytes(buffer[:_BUFFER_BYTES])
            del buffer[:_BUFFER_BYTES]
    if buffer:
        yield bytes(buffer)


async def list_files(request: Request, pipeline: Pipeline) -> Json:
    query, journals, owner = parse_query(request, FileQuery), pipeline.journals, pipeline.visit.owner

    async def read(id: str) -> Json | None:
        file = (journal := await journals.find(owner, id, Held)) and journal.state.file
        return _shown(file) if file and query.purpose in ("", file.purpose) else None

    return await page_of(await journals.names(owner, "file-"), read, query.after, query.limit, query.order)


async def retrieve(request: Request, pipeline: Pipeline) -> Json:
    return _shown((await find_file(pipeline, request.path_params["id"]))[1])


async def download(request: Request, pipeline: Pipeline) -> Streamed:
    journal, file = await find_file(pipeline, request.path_params["id"])
    return Streamed(
        partial(_send, content(pipeline.journals, pipeline.visit.owner, file, journal.state.batch))
    )


async def delete(request: Request, pipeline: Pipeline) -> Json:
    journals, owner = pipeline.journals, pipeline.visit.owner
    journal, file = await find_file(pipeline, request.path_params["id"])
    if await journals.queue.is_needed(owner, file.id):
        # A 409 would make the SDKs try again at once.
        raise ApiError(400, "A batch is still reading the file. Cancel it, or wait", code="file_in_use")
    await journal.delete()
    batch = journal.state.batch
    if batch and not any([await journals.find(owner, part_id(batch, part), Held) for part in PARTS]):
        await results_of(journals, owner, batch).delete()
    deleted: Json = msgspec.to_builtins(DeletedFile(file.id))
    return deleted


async def find_file(pipeline: Pipeline, id: str, field: str | None = None) -> tuple[Journal[Held], File]:
    journal = await pipeline.journals.find(pipeline.visit.owner, id, Held) if id.startswith("file-") else None
    if journal is None or journal.state.file is None:
        raise _not_found(id, field)
    return journal, journal.state.file


async def content(
    journals: Journals, owner: str, file: File, batch: str | None = None
) -> AsyncIterator[bytes]:
    """All of it, or this raises."""
    size = 0
    if batch is None:
        async for data in journals.at(owner, file.id, Held).entries():
            size += len(data)
            yield data
    else:
        wants_errors = file.id == part_id(batch, "error")
        async for results in read_results(results_of(journals, owner, batch)):
            data = b"".join([result.text for result in results if result.is_error == wants_errors])
            size += len(data)
            yield data
    if size != file.bytes:
        raise _not_found(file.id)


def part_id(batch: str, part: str) -> str:
    return f"file-{batch.removeprefix('batch_')}-{part}"


async def _send(pieces: AsyncIterator[bytes], sink: Sink) -> None:
    """A failure breaks the connection, so that a part cannot pass for the whole."""
    await sink.start_stream("application/octet-stream")
    async for piece in pieces:
        if piece:
            sink.write_now(piece)
            await sink.drain()
    await sink.end_stream(b"")


def _shown(file: File) -> Json:
    shown: Json = msgspec.to_builtins(file)
    return shown


def _not_found(id: str, field: str | None = None) -> ApiError:
    message = f"There is no file {id[:100]!r}. It was never uploaded, was deleted or has expired"
    return ApiError(404, message, field=field, code="file_not_found")
