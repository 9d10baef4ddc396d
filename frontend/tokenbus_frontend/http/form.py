"""Bodies in multipart/form-data."""

import contextlib
from collections.abc import Iterator
from typing import Any

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import Headers
from starlette.types import Scope

from tokenbus_frontend.request.errors import ApiError, invalid

_MOST_PARTS = 256


def parse_form(scope: Scope, body: bytes, upload: str) -> dict[str, Any]:
    """`upload` stays bytes."""
    form = Form(scope, upload)
    data = form.feed(body)
    return form.end() | ({} if form.filename is None else {upload: data})


class Form:
    """Read as it arrives. Starlette's own reader would spool the file to a disk, which need not exist."""

    def __init__(self, scope: Scope, upload: str) -> None:
        media_type, options = parse_options_header(Headers(scope=scope).get("content-type"))
        if media_type.strip() != b"multipart/form-data" or not options.get(b"boundary"):
            raise _malformed(f"the body must be multipart/form-data, as from `curl -F {upload}=@FILE`")
        # Set once the part named `upload` has begun.
        self.filename: str | None = None
        self._upload = upload
        self._fields: dict[str, Any] = {}
        self._parts = 0
        self._header, self._value, self._name = bytearray(), bytearray(), ""
        self._chunks: list[bytes] = []
        self._uploaded: list[bytes] = []
        self._is_whole = False
        with self._naming_the_fault():
            self._parser = MultipartParser(
                options[b"boundary"],
                {
                    "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                    "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                    "on_header_end": self._end_header,
                    "on_part_data": lambda data, start, end: self._add(data[start:end]),
                    "on_part_end": self._end_part,
                    "on_end": self._end,
                },
            )

    def feed(self, data: bytes) -> bytes:
        """Returns what it holds of the file."""
        with self._naming_the_fault():
            self._parser.write(data)
        uploaded, self._uploaded = self._uploaded, []
        return b"".join(uploaded)

    def end(self) -> dict[str, Any]:
        """The other fields. A name that ends in `[]` gives a list, and an empty text is left out."""
        # It refers back to this form, and the cycle would keep the fields.
        del self._parser
        if not self._is_whole:
            raise _malformed("the form ends before its last boundary")
        return self._fields

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            options = parse_options_header(bytes(self._value))[1]
            self._name = options.get(b"name", b"").decode(errors="replace")
            if self._name == self._upload:
                if self.filename is not None:
                    raise invalid(self._upload, "may be given only once")
                self.filename = options.get(b"filename", b"").decode(errors="replace")
        self._header.clear()
        self._value.clear()

    def _add(self, data: bytes) -> None:
        (self._uploaded if self._name == self._upload else self._chunks).append(data)

    def _end_part(self) -> None:
        self._parts += 1
        if self._parts > _MOST_PARTS:
            raise _malformed(f"the form may have at most {_MOST_PARTS} fields")
        name, data, fields = self._name, b"".join(self._chunks), self._fields
        if data and name.endswith("[]") and name != f"{self._upload}[]":
            earlier = fields.get(name[:-2])
            fields[name[:-2]] = [*(earlier if isinstance(earlier, list) else []), _text(data)]
        elif data:
            fields[name] = _text(data)
        self._name, self._chunks = "", []

    def _end(self) -> None:
        self._is_whole = True

    @contextlib.contextmanager
    def _naming_the_fault(self) -> Iterator[None]:
        try:
            yield
        except (FormParserError, ApiError) as error:
            self._fields, self._chunks, self._uploaded = {}, [], []
            if isinstance(error, ApiError):
                raise
            raise _malformed(f"the form is malformed: {str(error)[:200]}") from None


def _text(data: bytes) -> str | bytes:
    """What is not text stays bytes, so that only a field that is read is refused for it."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _malformed(problem: str) -> ApiError:
    return ApiError(400, f"Invalid request format: {problem}")
