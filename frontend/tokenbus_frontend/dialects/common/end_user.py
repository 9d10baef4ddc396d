"""The end user that a client names, for usage records."""

# Room for what Claude Code sends. A usage record must still fit in one write to a pipe.
_LONGEST = 256


def end_user(*given: object) -> str | None:
    """The first that is text or a whole number. It changes no answer, so no value is refused."""
    for value in given:
        if type(value) in (str, int) and value != "":
            return str(value)[:_LONGEST]
    return None
