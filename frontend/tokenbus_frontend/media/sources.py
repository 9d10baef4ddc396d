"""An image as a request gives it: base64, a data URL, or the address of one to fetch."""

import asyncio
import binascii

from tokenbus_frontend.request.errors import invalid
from tokenbus_protocol.job import Media

# Once the end is trimmed, any padding is misplaced, and becomes a letter that fails the decoding.
_TO_STANDARD = bytes.maketrans(b"-_=", b"+/!")
_PIECE_CHARACTERS = 2**18


class Inline(Media, frozen=True):
    """An image that is still in base64."""

    encoded: str = ""


class Link(Media, frozen=True):
    """An image that is still to be fetched."""

    url: str = ""


def image_at(url: str | None, field: str) -> Media:
    if not (url := (url or "").strip()):
        raise invalid(field, "is required")
    if url[:5].lower() != "data:":
        return Link("image", b"", field, url)
    # The type that it claims is left unread: clients often give the wrong one, and the bytes tell.
    head, _, encoded = url.partition(",")
    if head.rpartition(";")[2].strip().lower() != "base64":
        raise invalid(field, "must be a data URL in base64, as in data:image/png;base64,...")
    return image_of(encoded, field)


def image_of(encoded: str | None, field: str) -> Media:
    if not encoded:
        raise invalid(field, "must not be empty")
    return Inline("image", b"", field, encoded)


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
        raise invalid(image.field, "is not valid base64", code="invalid_image") from None
    return b"".join(pieces)
