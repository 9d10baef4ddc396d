"""From a JSON body to typed fields, with errors that name the field."""

import re
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from starlette.requests import Request

from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import ApiError, invalid, unsupported

Fields = TypeVar("Fields", bound=msgspec.Struct)

# Known fields that are not implemented, each with the values at which it changes nothing.
Unsupported = Mapping[str, tuple[object, ...]]

_MISSING = re.compile(r"Object missing required field `(.+)`")
_LONGEST_CAUSE = 200


def parse_fields(body: Json, shape: type[Fields]) -> Fields:
    """Unknown fields pass. So does a null, given that `shape` makes its optional fields `| None`."""
    try:
        return msgspec.convert(body, shape, str_keys=True)
    except msgspec.ValidationError as failure:
        error = _named(str(failure))
    # Some languages cannot tell an empty object from an empty list.
    if error.field is not None and body.get(error.field) == []:
        return parse_fields({key: value for key, value in body.items() if key != error.field}, shape)
    raise error


def parse_query(request: Request, shape: type[Fields]) -> Fields:
    return parse_form_fields(dict(request.query_params), shape)


def parse_form_fields(form: Json, shape: type[Fields]) -> Fields:
    try:
        return msgspec.convert(form, shape, strict=False)
    except msgspec.ValidationError as failure:
        raise _named(str(failure)) from None


def refuse_unsupported(body: Json, fields: Unsupported, reason: str = "is not supported") -> None:
    for field in filter(fields.__contains__, body):
        if (value := body[field]) is not None and value != [] and value not in fields[field]:
            raise unsupported(field, reason)


def _named(message: str) -> ApiError:
    """msgspec gives only text, such as "Expected `int`, got `str` - at `$.n`"."""
    cause, separator, place = message.rpartition(" - at ")
    if not separator:
        cause, place = message, ""
    path = place.partition("$")[2].rstrip("`").replace("[...]", "").lstrip(".")
    if missing := _MISSING.fullmatch(cause):
        return invalid(f"{path}.{missing[1]}".lstrip("."), "is required")
    cause = cause[:_LONGEST_CAUSE].replace("`", "").replace(" | null", "").replace(" | ", " or ")
    subject = "has an invalid key" if place.startswith("`key`") else "is invalid"
    return invalid(path or "body", f"{subject}: {cause[:1].lower()}{cause[1:]}")
