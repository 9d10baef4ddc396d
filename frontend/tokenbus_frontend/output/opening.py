"""Which region the output starts in, judged from the end of the prompt alone."""

from functools import lru_cache

from tokenbus_frontend.request import Conversation, PromptSource
from tokenbus_protocol.formats.reading.regions import Region, ResponseFormat
from tokenbus_protocol.formats.reading.splitter import Splitter

# Room for what a chat template writes between the start of a turn and its text.
_HEADER_CHARACTERS = 160
_BYTES_AT_ONCE = 4096


def prefill_of(source: PromptSource) -> str:
    """The text of a final message that the output continues."""
    if not (isinstance(source, Conversation) and source.continue_final_message and source.messages):
        return ""
    message = source.messages[-1]
    return "".join([part for part in message.parts if isinstance(part, str)]) or message.reasoning or ""


def first_region(response_format: ResponseFormat, prompt: str, prefill: str) -> tuple[Region, bool]:
    """The region, and whether it has no text yet."""
    if response_format.start is response_format.answer:
        return response_format.answer, False
    if not (prefill := prefill.strip()):
        return _after_header(response_format, prompt[-_HEADER_CHARACTERS:])
    start = prompt.rfind(prefill, max(len(prompt) - len(prefill) - _HEADER_CHARACTERS, 0))
    if start < 0:
        # The template rewrote the message, as those do that lay out its reasoning afresh.
        return _walk(Splitter(response_format.start), prefill)
    header = prompt[max(start - _HEADER_CHARACTERS, 0) : start]
    region, fresh = _after_header(response_format, header)
    return _walk(Splitter(region, fresh), prompt[start:])


def may_open_reasoning(response_format: ResponseFormat, prompt: str) -> bool:
    """Not if the template has closed the block, which is how templates turn thinking off."""
    if response_format.template.only_prompt_opens:
        return False
    closing = response_format.last_closing
    return bool(response_format.last_opening) and not (
        closing and closing.match(prompt[-_HEADER_CHARACTERS:])
    )


def _after_header(response_format: ResponseFormat, header: str) -> tuple[Region, bool]:
    """Markers count only after the turn's anchor or at the very end, so a user's cannot open a block."""
    anchor = response_format.last_anchor and response_format.last_anchor.search(header)
    if anchor:
        region, fresh = _walk_header(response_format, header[anchor.end() :])
        if region is not response_format.answer and not region.otherwise:
            return region, fresh
    if opening := response_format.last_opening and response_format.last_opening.match(header):
        return _walk_header(response_format, opening[0])
    return response_format.start, False


@lru_cache(maxsize=256)
def _walk_header(response_format: ResponseFormat, text: str) -> tuple[Region, bool]:
    return _walk(Splitter(response_format.start), text)


def _walk(splitter: Splitter, text: str) -> tuple[Region, bool]:
    data = text.encode(errors="replace")
    # The splitter copies what is left at each marker, so a long text goes in parts.
    for start in range(0, len(data), _BYTES_AT_ONCE):
        splitter.push(data[start : start + _BYTES_AT_ONCE])
    splitter.push(b"", final=True)
    return splitter.region, splitter.fresh
