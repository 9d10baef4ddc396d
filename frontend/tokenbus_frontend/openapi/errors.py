"""Error replies. A dialect's schema is read off the errors that it renders, so it is declared nowhere."""

from typing import Any

from tokenbus_frontend.pipeline.dialect import ErrorShape, Json
from tokenbus_frontend.request.errors import ApiError

_FULLEST = ApiError(400, "Invalid request format: `model` is required", field="model", code="code")
_BAREST = ApiError(500, "Internal error")
_TYPES = {str: "string", int: "integer", bool: "boolean", type(None): "null"}
_RETRY_AFTER = {
    "Retry-After": {"description": "Seconds to wait, on a 429 or a 503", "schema": {"type": "integer"}}
}
_CAUSES = {
    "4XX": "A bad request (400), a missing or wrong key (401), an unknown model or id (404), a body that is "
    "too slow (408), too large (413) or in an unknown encoding (415), or a key past its limit (429)",
    "5XX": "No worker came in time or too many requests wait (503), or the server failed",
}


def error_schema(shape: ErrorShape) -> Json:
    return _schema_of([shape(_FULLEST), shape(_BAREST)])


def error_responses(schema: Json) -> Json:
    content = {"application/json": {"schema": schema}}
    return {
        status: {"description": cause, "headers": _RETRY_AFTER, "content": content}
        for status, cause in _CAUSES.items()
    }


def _schema_of(samples: list[Any]) -> Json:
    if not isinstance(samples[0], dict):
        names = sorted({_TYPES[type(sample)] for sample in samples})
        return {"type": names[0] if len(names) == 1 else names}
    keys = list(dict.fromkeys(key for sample in samples for key in sample))
    return {
        "type": "object",
        "properties": {key: _schema_of([sample[key] for sample in samples if key in sample]) for key in keys},
        "required": [key for key in keys if all(key in sample for sample in samples)],
    }
