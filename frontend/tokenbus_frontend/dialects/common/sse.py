"""Server-sent events. No `id:` line is ever sent: together with a comment it crashes the openai SDK."""

import orjson

from tokenbus_frontend.pipeline.dialect import Json

DATA = b"data: "
END = b"\n\n"
KEEP_ALIVE = b": keep-alive\n\n"
DONE = b"data: [DONE]\n\n"


def frame(payload: Json) -> bytes:
    return DATA + orjson.dumps(payload) + END
