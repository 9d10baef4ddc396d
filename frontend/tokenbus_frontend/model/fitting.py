"""Makes a conversation fit the context by leaving out its oldest turns."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from itertools import accumulate

from msgspec.structs import replace

from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import Conversation, Message
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.job import Media

# From a half to all of a span fits, so a step is from a sixth to a third of what fits.
_STEPS_IN_SPAN = 6
_SMALLEST_SPAN = 64 * _STEPS_IN_SPAN
# Only a worker knows what an image takes.
_IMAGE_TOKENS = 1024
_BYTES_PER_TOKEN = 4
_IMAGE_BYTES = _IMAGE_TOKENS * _BYTES_PER_TOKEN
_BYTES_PER_MESSAGE = 16

Build = Callable[[Conversation], Prompt]


def fitted(conversation: Conversation, build: Build, context: int, max_tokens: int | None) -> Prompt:
    """The prompt, with room for the answer. If even the last turn leaves none, it is that turn's."""
    budget = context - min(max_tokens or context // 8, context // 4)

    def marked(messages: list[Message]) -> Prompt:
        prompt = build(replace(conversation, messages=messages))
        if messages != conversation.messages:
            prompt.repairs |= {"truncation"}
        return prompt

    def attempt(messages: list[Message]) -> Prompt | None:
        try:
            prompt = marked(messages)
        except ApiError as error:
            if error.code != "context_length_exceeded":
                raise
            return None
        images = sum(isinstance(segment, Media) for segment in prompt.segments or ())
        return prompt if len(prompt.token_ids) + images * min(_IMAGE_TOKENS, context // 8) <= budget else None

    turns = _Turns(conversation.messages)
    if turns.size <= 2 * _BYTES_PER_TOKEN * budget and (whole := attempt(conversation.messages)):
        return whole
    if conversation.overflow == "squeeze":
        turns = _Turns([_squeezed(message, context // 4) for message in conversation.messages])
    return _latest(turns, attempt) or marked(turns.kept(turns.last_cut))


class _Turns:
    """Where a conversation may be cut. A place counts bytes from its start, so it stays as it grows."""

    def __init__(self, messages: list[Message]) -> None:
        self._messages = messages
        roles = (at for at, message in enumerate(messages) if message.role not in ("system", "developer"))
        self._instructions = next(roles, len(messages))
        places = list(accumulate(map(_size, messages[self._instructions :]), initial=0))
        self.size = places[-1]
        self._cuts = [self._instructions, *(cut for cut in _cuts(messages) if cut > self._instructions)]
        self._places = [places[cut - self._instructions] for cut in self._cuts]
        self.last_cut = self._cuts[-1]

    def cut_from(self, place: int) -> int:
        return self._cuts[min(bisect_left(self._places, place), len(self._cuts) - 1)]

    def kept(self, cut: int) -> list[Message]:
        """A cut inside a run of tool calls keeps the question that began the run."""
        kept = self._messages[cut:]
        if kept and kept[0].role != "user":
            kept[:0] = [message for message in self._messages[:cut] if message.role == "user"][-1:]
        return self._messages[: self._instructions] + kept


def _latest(turns: _Turns, attempt: Callable[[list[Message]], Prompt | None]) -> Prompt | None:
    """Tries ever longer endings, so nothing is tokenized that is over twice as long as what fits.

    The cut is then put on a coarse grid. It stays there for many turns, and the prefix cache holds.
    """
    prompt_at = cache(lambda cut: attempt(turns.kept(cut)))
    span = _SMALLEST_SPAN
    while prompt := prompt_at(turns.cut_from(turns.size - span)):
        if span >= turns.size:
            return prompt
        span *= 2
    step = span // _STEPS_IN_SPAN
    grid = range(max(turns.size - span, 0) // step * step, turns.size + step, step)
    return next(filter(None, (prompt_at(turns.cut_from(place)) for place in grid)), None)


def _cuts(messages: list[Message]) -> list[int]:
    """Before a question or a further round of calls, but never between a call and its result."""
    callers: dict[str | None, int] = {}
    last_results = list(range(len(messages)))
    for at, message in enumerate(messages):
        callers.update((call.id, at) for call in message.tool_calls)
        if message.role == "tool" and message.tool_call_id in callers:
            last_results[callers[message.tool_call_id]] = at
    reach = list(accumulate(last_results, max))
    return [
        at
        for at in range(1, len(messages))
        if reach[at - 1] < at
        and (
            messages[at].role == "user" or (messages[at - 1].role, messages[at].role) == ("tool", "assistant")
        )
    ]


def _size(message: Message) -> int:
    size = _BYTES_PER_MESSAGE
    for part in (
        *message.parts,
        message.reasoning or "",
        *(str(call.arguments) for call in message.tool_calls),
    ):
        size += len(part.encode(errors="replace")) if isinstance(part, str) else _IMAGE_BYTES
    return size


def _squeezed(message: Message, longest: int) -> Message:
    """One huge tool result would otherwise take all that came before it along."""
    if message.role in ("system", "developer"):
        return message
    half = max(longest // 2, 512)
    parts = [
        f"{part[:half]}\n[...]\n{part[-half:]}" if isinstance(part, str) and len(part) > 2 * half else part
        for part in message.parts
    ]
    return replace(message, parts=parts)
