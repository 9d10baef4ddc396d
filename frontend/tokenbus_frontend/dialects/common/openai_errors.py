"""Errors in OpenAI's shape."""

from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import BUDGET_SPENT, ApiError

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(error: ApiError) -> Json:
    kind = "server_error" if error.status >= 500 else _TYPES.get(error.status, "invalid_request_error")
    if error.code == BUDGET_SPENT:
        kind = BUDGET_SPENT
    return {"error": {"message": error.message, "type": kind, "param": error.field, "code": error.code}}
