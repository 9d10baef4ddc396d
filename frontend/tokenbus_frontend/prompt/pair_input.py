"""From a query and a document to the one input of a reranker."""

from tokenbus_frontend.prompt.builder import PromptBuilder
from tokenbus_frontend.prompt.embedding_input import encode_enough, input_too_long
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request.errors import invalid
from tokenbus_protocol.card import PairFormat


class PairBuilder:
    """Its errors name the field `prompt`."""

    def __init__(self, builder: PromptBuilder, form: PairFormat, limit: int, *, truncates: bool) -> None:
        self._builder = builder
        self._form = form
        self._limit = limit
        self._truncates = truncates
        self.room_for_text = limit - len(form.opening) - len(form.between) - len(form.closing)

    def encode_query(self, query: str, most: int | None) -> list[int]:
        """Apart from `build`, since one query serves many documents."""
        token_ids, is_whole = encode_enough(self._builder, query, self._limit, is_counted=True)
        if len(kept := token_ids[:most]) > self.room_for_text and not self._truncates:
            length = len(kept) + self._limit - self.room_for_text
            raise input_too_long(length, self._limit, is_exact=is_whole)
        return kept

    def build(self, query: list[int], document: str, most: int | None) -> Prompt:
        # Far enough to tell which of the two is the longer.
        wanted = max(self._limit, len(query))
        token_ids, is_whole = encode_enough(self._builder, document, wanted, is_counted=not self._truncates)
        second, form = token_ids[:most], self._form
        if (excess := len(query) + len(second) - self.room_for_text) > 0:
            if not self._truncates:
                raise input_too_long(self._limit + excess, self._limit, is_exact=is_whole, beside="the query")
            share = _share_of_first(len(query), len(second), self.room_for_text)
            query, second = query[:share], second[: self.room_for_text - share]
        if not (joined := form.opening + query + form.between + second + form.closing):
            raise invalid("prompt", "must not be empty")
        second_text_at = form.second_type_at
        if second_text_at is not None:
            second_text_at += len(form.opening) + len(query)
        return Prompt(joined, document, False, second_text_at=second_text_at)


def _share_of_first(first: int, second: int, room: int) -> int:
    """As transformers' `longest_first`: the shorter text is cut only as far as half of the room."""
    shorter = min(first, second, room // 2)
    return shorter if first <= second else room - shorter
