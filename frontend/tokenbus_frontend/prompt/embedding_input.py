"""From one input to embed or classify to its token ids."""

from tokenbus_frontend.prompt.builder import PromptBuilder
from tokenbus_frontend.prompt.limit import UNSURE_TOKENS
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request.errors import ApiError, invalid

# Of a longer text only as much is encoded as it takes to pass the limit, since megabytes take seconds.
_ALWAYS_ENCODED_CHARACTERS = 100_000
_AMPLE_CHARACTERS_PER_TOKEN = 8


class InputBuilder:
    """Its errors name the field `prompt`."""

    def __init__(
        self,
        builder: PromptBuilder,
        limit: int,
        *,
        truncates: bool,
        add_special_tokens: bool,
        keeps_end: bool = False,
        prefix: str = "",
    ):
        self._builder = builder
        self._limit = limit
        self._truncates = truncates
        self._keeps_end = keeps_end
        self._prefix = prefix
        self._opening, self._closing = builder.ids_around_text if add_special_tokens else ([], [])
        self.room_for_text = limit - len(self._opening) - len(self._closing)

    def build(self, source: str | list[int]) -> Prompt:
        prompt = self._from_text(source) if isinstance(source, str) else self._from_token_ids(source)
        if not prompt.token_ids:
            raise invalid("prompt", "must not be empty")
        return prompt

    def _from_token_ids(self, token_ids: list[int]) -> Prompt:
        prompt = self._builder.build(self._cut(token_ids, self._limit) if self._truncates else token_ids)
        if len(prompt.token_ids) > self._limit:
            raise input_too_long(len(token_ids), self._limit)
        return prompt

    def _from_text(self, text: str) -> Prompt:
        """A cut text keeps its closing token, which some models take the embedding from."""
        # A refusal gives the length, but ends the batch. Every text of a batch may be cut.
        token_ids, is_whole = encode_enough(
            self._builder,
            self._prefix + text,
            self._limit,
            is_counted=not self._truncates,
            from_end=self._keeps_end,
        )
        if len(token_ids) > self.room_for_text and not self._truncates:
            length = len(self._opening) + len(token_ids) + len(self._closing)
            raise input_too_long(length, self._limit, is_exact=is_whole)
        kept = self._cut(token_ids, self.room_for_text)
        if self._keeps_end and self._prefix and len(kept) < len(token_ids):
            # A space at the prefix's end belongs to the word after it.
            prefix = self._builder.build(self._prefix.rstrip(" "), add_special_tokens=False).token_ids
            kept = prefix[: len(kept)] + kept[len(prefix) :]
        return Prompt(self._opening + kept + self._closing, text, False)

    def _cut(self, token_ids: list[int], most: int) -> list[int]:
        return token_ids[-most:] if self._keeps_end else token_ids[:most]


def encode_enough(
    builder: PromptBuilder, text: str, tokens: int, *, is_counted: bool, from_end: bool = False
) -> tuple[list[int], bool]:
    """At least so many of the text's tokens, and whether they are all. `is_counted` tries harder for all."""
    size = (tokens + UNSURE_TOKENS) * _AMPLE_CHARACTERS_PER_TOKEN
    if is_counted:
        size = _ALWAYS_ENCODED_CHARACTERS
    while True:
        part = text[-size:] if from_end else text[:size]
        token_ids = builder.build(part, add_special_tokens=False).token_ids
        if size >= len(text) or len(token_ids) > tokens + UNSURE_TOKENS:
            return token_ids, size >= len(text)
        size *= 4


def input_too_long(length: int, limit: int, *, is_exact: bool = True, beside: str = "") -> ApiError:
    count = str(length) if is_exact else f"more than {max(length - UNSURE_TOKENS - 1, limit)}"
    # Ollama's clients match on the first words, and OpenAI's on "maximum context length".
    message = (
        f"the input length exceeds the context length: `prompt` has {count} tokens"
        f"{beside and f' with {beside}'}, and this model's maximum context length is {limit} tokens"
    )
    return ApiError(400, message, field="prompt", code="context_length_exceeded")
