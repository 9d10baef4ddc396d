"""Errors in Anthropic's shape."""

from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import BUDGET_SPENT, ApiError

# The SDK's tool runner answers this code by sending the whole conversation.
THREAD_UNSUPPORTED = "thread_unsupported_request"

_CODES = {BUDGET_SPENT: "enforced_spend_limit_reached"}
_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


def error_body(error: ApiError) -> Json:
    kind = _TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    content: Json = {"type": kind, "message": error.message}
    if error.code is not None:
        content["details"] = {"error_code": _CODES.get(error.code, error.code)}
    return {"type": "error", "error": content}
