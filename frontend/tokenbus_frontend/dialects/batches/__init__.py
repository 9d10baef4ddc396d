"""OpenAI's Files and Batches. See docs/batches.md."""

from tokenbus_frontend.dialects.batches import batches, files, replies
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.pipeline.dialect import About, PlainRoute, Route

_UPLOAD = About(
    "Upload a batch's requests",
    body=(files.UploadFields,),
    example={"purpose": "batch", "file": "@requests.jsonl"},
    reply=replies.File,
    body_media_type="multipart/form-data",
)
_CREATE = About(
    "Begin a batch",
    body=(batches.BatchFields,),
    example={"input_file_id": "file-ID", "endpoint": "/v1/chat/completions", "completion_window": "24h"},
    reply=replies.Batch,
)
_CONTENT = About("Download a file", reply_media_type="application/octet-stream")
_FILES = About("List files", query=files.FileQuery, reply=replies.FileList)
_BATCHES = About("List batches", query=batches.BatchQuery, reply=replies.BatchList)

ROUTES: list[Route] = [
    PlainRoute(method, (f"/v1{path}", path), handle, error_body, about)
    for method, path, handle, about in (
        ("POST", "/files", files.upload, _UPLOAD),
        ("GET", "/files", files.list_files, _FILES),
        ("GET", "/files/{id}", files.retrieve, About("Describe a file", reply=replies.File)),
        ("DELETE", "/files/{id}", files.delete, About("Delete a file", reply=replies.DeletedFile)),
        ("GET", "/files/{id}/content", files.download, _CONTENT),
        ("POST", "/batches", batches.create, _CREATE),
        ("GET", "/batches", batches.list_batches, _BATCHES),
        ("GET", "/batches/{id}", batches.retrieve, About("Describe a batch", reply=replies.Batch)),
        ("POST", "/batches/{id}/cancel", batches.cancel, About("Cancel a batch", reply=replies.Batch)),
    )
]
