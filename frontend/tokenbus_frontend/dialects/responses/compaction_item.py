"""What a compaction item carries in `encrypted_content`.

It is encoded, not encrypted: every frontend must read it, and the client already has the conversation.
"""

from base64 import b64decode, b64encode

_MARK = "tokenbus.summary.1:"


def content_for(summary: str) -> str:
    return _MARK + b64encode(summary.encode()).decode()


def summary_in(encrypted_content: object) -> str | None:
    """None for content that another provider made."""
    if not isinstance(encrypted_content, str) or not encrypted_content.startswith(_MARK):
        return None
    try:
        return b64decode(encrypted_content.removeprefix(_MARK), validate=True).decode()
    except ValueError:
        return None
