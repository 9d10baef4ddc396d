"""From one input of an embedding request to its token ids."""

from tokenbus_frontend.prompt.builder import PromptBuilder
from tokenbus_frontend.prompt.limit import UNSURE_TOKENS
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request.errors import ApiError, invalid

# Of a longer text only as much is encoded as it takes to pass the limit, since megabytes take seconds.
_ALWAYS_ENCODED_CHARACTERS = 100_000
_AMPLE_CHARACTERS_PER_TOKEN = 8


class InputBuilder:
    """Its errors name the field `prompt`."""

    def __init__(self, builder: PromptBuilder, limit: int, *, truncates: bool, add_special_tokens: bool):
        self._builder = builder
        self._limit = limit
        self._truncates = truncates
        self._opening, self._closing = builder.ids_around_text if add_special_tokens else ([], [])
        self.room_for_text = limit - len(self._opening) - len(self._closing)

    def build(self, source: str | list[int]) -> Prompt:
        prompt = self._from_text(source) if isinstance(source, str) else self._from_token_ids(source)
        if not prompt.token_ids:
            raise invalid("prompt", "must not be empty")
        return prompt

    def _from_token_ids(self, token_ids: list[int]) -> Prompt:
        prompt = self._builder.build(token_ids[: self._limit] if self._truncates else token_ids)
        if len(prompt.token_ids) > self._limit:
            raise self._too_long(str(len(token_ids)))
        return prompt

    def _from_text(self, text: str) -> Prompt:
        """A cut text keeps its closing token, which some models take the embedding from."""
        token_ids, is_whole = self._encode_enough(text)
        if len(token_ids) > self.room_for_text and not self._truncates:
            length = len(self._opening) + len(token_ids) + len(self._closing)
            raise self._too_long(str(length) if is_whole else f"more than {length - UNSURE_TOKENS - 1}")
        return Prompt(self._opening + token_ids[: self.room_for_text] + self._closing, text, False)

    def _encode_enough(self, text: str) -> tuple[list[int], bool]:
        end = _ALWAYS_ENCODED_CHARACTERS
        # A refusal gives the length, but ends the batch. Every text of a batch may be cut.
        if self._truncates:
            end = (self._limit + UNSURE_TOKENS) * _AMPLE_CHARACTERS_PER_TOKEN
        while True:
            token_ids = self._builder.build(text[:end], add_special_tokens=False).token_ids
            if end >= len(text) or len(token_ids) > self._limit + UNSURE_TOKENS:
                return token_ids, end >= len(text)
            end *= 4

    def _too_long(self, length: str) -> ApiError:
        # Ollama's clients match on the first words, and OpenAI's on "maximum context length".
        message = (
            f"the input length exceeds the context length: `prompt` has {length} tokens, and this "
            f"model's maximum context length is {self._limit} tokens"
        )
        return ApiError(400, message, field="prompt", code="context_length_exceeded")
