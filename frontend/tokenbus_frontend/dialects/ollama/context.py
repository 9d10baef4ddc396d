"""The `context` of /api/generate: the turns so far, as numbers.

Ollama's are token ids, put before the next prompt. Ours give the turns back, so the chat template lays them
out as in any conversation. A number is a role and three bytes of text, so a client may drop any of them.
"""

import re
import struct
from itertools import islice

from tokenbus_frontend.request import Message
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.validation import MAX_MESSAGES

# The top byte of a number. It is 0 in any model's token ids.
_TAGS = {"system": 1, "user": 2, "assistant": 3}
_ROLES = {tag: role for role, tag in _TAGS.items()}
_TURN = re.compile(b"\1+|\2+|\3+")
# No UTF-8 has it. Every turn ends in one, so that an empty turn has a number too.
_PADDING = b"\xff"


def pack_context(messages: list[Message]) -> list[int]:
    """Keeps only the text."""
    packed = bytearray()
    for message in messages:
        data = "".join([part for part in message.parts if isinstance(part, str)]).encode()
        data += _PADDING * (3 - len(data) % 3)
        words = bytearray([_TAGS[message.role]]) * (len(data) // 3 * 4)
        for place in range(3):
            words[place::4] = data[place::3]
        packed += words
    return list(struct.unpack(f"<{len(packed) // 4}I", packed))


def unpack_context(context: list[int]) -> list[Message]:
    if min(context) >> 24 not in _ROLES or max(context) >> 24 not in _ROLES:
        raise invalid("context", "is not from this server: send back a reply's `context`, or leave it out")
    data = bytearray(struct.pack(f"<{len(context)}I", *context))
    tags = bytes(data[3::4])
    del data[3::4]
    # One more than the limit, for validation to refuse.
    turns = islice(_TURN.finditer(tags), MAX_MESSAGES + 1)
    return [
        Message(_ROLES[tags[turn.start()]], [data[3 * turn.start() : 3 * turn.end()].decode(errors="ignore")])
        for turn in turns
    ]
