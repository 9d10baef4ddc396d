"""Bodies in multipart/form-data."""

from typing import Any

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import Headers
from starlette.types import Scope

from tokenbus_frontend.request.errors import ApiError, invalid

_MOST_PARTS = 256


def parse_form(scope: Scope, body: bytes, upload: str) -> dict[str, Any]:
    """`upload` stays bytes. A name that ends in `[]` gives a list, and an empty text is left out."""
    media_type, options = parse_options_header(Headers(scope=scope).get("content-type"))
    if media_type.strip() != b"multipart/form-data" or not options.get(b"boundary"):
        raise _malformed(f"the body must be multipart/form-data, as from `curl -F {upload}=@FILE`")
    form: dict[str, Any] = {}
    for name, data in _Parts(options[b"boundary"], body).parts:
        if name == upload:
            if upload in form:
                raise invalid(upload, "may be given only once")
            form[upload] = data
        elif data and name.endswith("[]") and name != f"{upload}[]":
            earlier = form.get(name[:-2])
            form[name[:-2]] = [*(earlier if isinstance(earlier, list) else []), _text(data)]
        elif data:
            form[name] = _text(data)
    return form


class _Parts:
    """Starlette's own reader would spool the file to a disk, which a frontend need not have."""

    def __init__(self, boundary: bytes, body: bytes) -> None:
        self.parts: list[tuple[str, bytes]] = []
        self._header, self._value, self._name = bytearray(), bytearray(), b""
        self._chunks: list[bytes] = []
        self._is_whole = False
        try:
            MultipartParser(
                boundary,
                {
                    "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                    "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                    "on_header_end": self._end_header,
                    "on_part_data": lambda data, start, end: self._chunks.append(data[start:end]),
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            ).write(body)
        except FormParserError as error:
            raise _malformed(f"the form is malformed: {str(error)[:200]}") from None
        if not self._is_whole:
            raise _malformed("the form ends before its last boundary")

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._name = parse_options_header(bytes(self._value))[1].get(b"name", b"")
        self._header.clear()
        self._value.clear()

    def _end_part(self) -> None:
        if len(self.parts) == _MOST_PARTS:
            raise _malformed(f"the form may have at most {_MOST_PARTS} fields")
        self.parts.append((self._name.decode(errors="replace"), b"".join(self._chunks)))
        self._name, self._chunks = b"", []

    def _end(self) -> None:
        self._is_whole = True


def _text(data: bytes) -> str | bytes:
    """What is not text stays bytes, so that only a field that is read is refused for it."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _malformed(problem: str) -> ApiError:
    return ApiError(400, f"Invalid request format: {problem}")
