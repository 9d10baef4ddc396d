"""An image or a document as a request gives it: base64, a data URL, or the address of one to fetch."""

import asyncio
import binascii

from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.stand_in import left_out
from tokenbus_protocol.job import Media

# Once the end is trimmed, any padding is misplaced, and becomes a letter that fails the decoding.
_TO_STANDARD = bytes.maketrans(b"-_=", b"+/!")
_PIECE_CHARACTERS = 2**18


class Inline(Media, frozen=True):
    """A file that is still in base64."""

    encoded: str = ""


class Link(Media, frozen=True):
    """A file that is still to be fetched."""

    url: str = ""


def image_at(url: str | None, field: str) -> Media:
    return _file_at("image", url, field)


def image_of(encoded: str | None, field: str) -> Media:
    return file_of("image", encoded, field)


def document_at(given: str | None, field: str) -> Media:
    """Takes a URL or bare base64, which has no colon."""
    return (_file_at if ":" in (given or "")[:8] else file_of)("document", given, field)


def file_of(kind: str, encoded: str | None, field: str) -> Media:
    return Inline(kind, b"", field, encoded) if encoded else left_out(kind, field, "must not be empty", None)


def _file_at(kind: str, url: str | None, field: str) -> Media:
    if not (url := (url or "").strip()):
        return left_out(kind, field, "is required", None)
    if url[:5].lower() != "data:":
        return Link(kind, b"", field, url)
    # The type that it claims is left unread: clients often give the wrong one, and the bytes tell.
    head, _, encoded = url.partition(",")
    if head.rpartition(";")[2].strip().lower() != "base64":
        return left_out(kind, field, "must be a data URL in base64, as in data:image/png;base64,...", None)
    return file_of(kind, encoded, field)


async def decode(image: Inline) -> bytes:
    """Either alphabet of base64, with any line breaks and padding. Other streams go on meanwhile."""
    pieces, letters, encoded = [], b"", image.encoded.rstrip("= \t\r\n")
    try:
        for start in range(0, len(encoded), _PIECE_CHARACTERS):
            piece = encoded[start : start + _PIECE_CHARACTERS].encode("ascii")
            letters += piece.translate(_TO_STANDARD, b" \t\r\n")
            whole = len(letters) - len(letters) % 4
            pieces.append(binascii.a2b_base64(letters[:whole], strict_mode=True))
            letters = letters[whole:]
            await asyncio.sleep(0)
        pieces.append(binascii.a2b_base64(letters + b"=" * (-len(letters) % 4), strict_mode=True))
    except ValueError:
        raise invalid(image.field, "is not valid base64", code=f"invalid_{image.kind}") from None
    return b"".join(pieces)
