"""The id by which a client, the log, the usage log and a trace all know one request."""

import random
import re

from tokenbus_frontend.http.visit import Visit

# Nothing that could break out of a header, a log line or a shell command that it is pasted into.
_HARMLESS = re.compile(rb"[A-Za-z0-9._:=+/@-]{1,128}")


def name_visit(visit: Visit) -> None:
    name = visit.header(b"x-request-id")
    if name is None or not _HARMLESS.fullmatch(name):
        # It grants nothing, so it need not cost a system call.
        name = b"req_%032x" % random.getrandbits(128)
    visit.id = name.decode()
    # OpenAI's SDKs read the first, and Anthropic's the second.
    visit.reply_headers += ((b"x-request-id", name), (b"request-id", name))
