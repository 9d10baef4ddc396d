"""Server-sent events. No `id:` line is ever sent: together with a comment it crashes the openai SDK."""

import orjson

from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.pieces import Gaps

DATA = b"data: "
END = b"\n\n"
KEEP_ALIVE = b": keep-alive\n\n"
DONE = b"data: [DONE]\n\n"


def frame(payload: Json, gaps: Gaps | None = None) -> bytes:
    return DATA + orjson.dumps(payload, None if gaps is None else gaps.stand_in) + END
