"""Files and batches, as they are stored and as clients see them."""

import time
from typing import Literal

import msgspec

from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.pipeline.dialect import Json

Endpoint = Literal["/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/embeddings"]
Outcome = Literal["completed", "failed", "expired", "cancelled"]


class File(msgspec.Struct, kw_only=True):
    id: str
    object: Literal["file"] = "file"
    bytes: int
    created_at: int
    expires_at: int
    filename: str
    purpose: Literal["batch", "batch_output"]
    status: Literal["processed"] = "processed"


class FileList(msgspec.Struct):
    object: Literal["list"]
    data: list[File]
    first_id: str | None
    last_id: str | None
    has_more: bool


class DeletedFile(msgspec.Struct):
    id: str
    object: Literal["file"] = "file"
    deleted: bool = True


class Problem(msgspec.Struct):
    code: str
    message: str
    param: str | None = None
    line: int | None = None


class Problems(msgspec.Struct):
    data: list[Problem]
    object: Literal["list"] = "list"


class Counts(msgspec.Struct):
    total: int = 0
    completed: int = 0
    failed: int = 0


class Batch(msgspec.Struct, kw_only=True):
    id: str
    object: Literal["batch"] = "batch"
    endpoint: Endpoint
    input_file_id: str
    completion_window: Literal["24h"] = "24h"
    status: Literal["validating", "in_progress", "cancelling"] | Outcome = "validating"
    model: str | None = None
    metadata: dict[str, str] | None = None
    errors: Problems | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None
    request_counts: Counts = msgspec.field(default_factory=Counts)
    usage: Json | None = None
    created_at: int
    expires_at: int
    in_progress_at: int | None = None
    finalizing_at: int | None = None
    completed_at: int | None = None
    failed_at: int | None = None
    expired_at: int | None = None
    cancelling_at: int | None = None
    cancelled_at: int | None = None

    @property
    def has_ended(self) -> bool:
        return self.status not in ("validating", "in_progress", "cancelling")


class BatchList(msgspec.Struct):
    object: Literal["list"]
    data: list[Batch]
    first_id: str | None
    last_id: str | None
    has_more: bool


def dated_id(prefix: str) -> str:
    """Later ones sort later, so a page of a list needs only its own members read."""
    return f"{prefix}{time.time_ns() // 1000:014x}{new_id('')[:18]}"
