import base64
import random

import pytest

from tokenbus_frontend.media.sources import decode, image_at, image_of
from tokenbus_frontend.request.errors import ApiError

SPELLINGS = {
    "plain": base64.b64encode,
    "in lines": base64.encodebytes,
    "URL-safe": base64.urlsafe_b64encode,
    "unpadded": lambda data: base64.b64encode(data).rstrip(b"="),
    "padded to be safe": lambda data: base64.b64encode(data) + b"==",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("size", [1, 2, 3, 196_607, 196_608, 600_001])
async def test_base64_is_read_in_every_usual_spelling(spelling, size):
    data = random.Random(size).randbytes(size)
    encoded = SPELLINGS[spelling](data).decode()
    assert await decode(image_of(encoded, "here")) == data
    assert await decode(image_at(f"DATA:;base64,{encoded}", "here")) == data
    assert await decode(image_at(f"\n  data:image/png; base64, {encoded}\n", "here")) == data


@pytest.mark.parametrize("encoded", ["A", "AA==AA==", "AAA!", "AAAé", "b'AAAA'"])
async def test_anything_else_is_refused(encoded):
    with pytest.raises(ApiError, match="`here` is not valid base64"):
        await decode(image_of(encoded, "here"))
