"""Failures, in no dialect's spelling. Each dialect gives them its own shape."""

from collections.abc import Mapping

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.too_long import too_long_message

BUDGET_SPENT = "insufficient_quota"


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        *,
        field: str | None = None,
        code: str | None = None,
        retry_after: int | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.field = field
        self.code = code
        self.retry_after = retry_after

    def spelled(self, spelling: Mapping[str, str]) -> "ApiError":
        """The same error, with its field as the client's dialect names it."""
        if self.field is None or (name := spelling.get(self.field)) is None:
            return self
        message = self.message.replace(f"`{self.field}`", f"`{name}`", 1)
        return ApiError(self.status, message, field=name, code=self.code, retry_after=self.retry_after)


def invalid(field: str, problem: str, *, code: str | None = None) -> ApiError:
    """A 400 that names the field, as in `invalid("top_p", "must be at most 1, got 2")`."""
    return ApiError(400, f"Invalid request format: `{field}` {problem}", field=field, code=code)


def unsupported(field: str, reason: str = "is not supported") -> ApiError:
    """A known field that would change the answer, and so may not be ignored."""
    return invalid(field, reason, code="unsupported_parameter")


def too_long(message: str, field: str) -> ApiError:
    return ApiError(400, f"{message} Shorten `{field}`.", field=field, code="context_length_exceeded")


def prompt_too_long(length: str, card: ModelCard, field: str) -> ApiError:
    return too_long(too_long_message(length, card.max_model_len), field)


def unknown_model(name: str) -> ApiError:
    return ApiError(404, f"The model {name[:200]!r} does not exist", field="model", code="model_not_found")


def unavailable(message: str, code: str) -> ApiError:
    return ApiError(503, message, code=code, retry_after=1)


def shutting_down() -> ApiError:
    return unavailable("This frontend is shutting down", "shutting_down")


def internal_error() -> ApiError:
    return ApiError(500, "Internal error. The frontend's log has the cause.", code="internal_error")
