"""What the splitter says of each stretch of output."""

import enum


class Role(enum.Enum):
    """What a stretch of output is."""

    ANSWER = enum.auto()
    REASONING = enum.auto()
    # Reasoning's markers and the whitespace just inside them: counted as reasoning, but never sent.
    REASONING_FRAME = enum.auto()
    SEPARATOR = enum.auto()
    # A tool call as the model wrote it. It is sent only if the call breaks.
    CALL = enum.auto()
    # What is sent instead. These stand between bytes of the output, and bring their own.
    CALL_START = enum.auto()
    CALL_ARGUMENTS = enum.auto()
    CALL_END = enum.auto()
    # After it, the verdicts go back to the start of the call.
    CALL_BROKEN = enum.auto()


# A role for so many bytes of the output, or for bytes to insert.
Verdict = tuple[Role, int | bytes]
