"""How much of a prompt's text is worth tokenizing."""

from functools import partial

import msgspec

from tokenbus_frontend.prompt.guard import unsigned
from tokenbus_frontend.prompt.long_text import PIECE_CHARACTERS, part_with
from tokenbus_frontend.prompt.tokenizer import Tokenizer
from tokenbus_frontend.request.errors import prompt_too_long
from tokenbus_frontend.request.meter import utf8_size
from tokenbus_protocol.card import ModelCard

ALWAYS_COUNTED_CHARACTERS = 2_000_000
# Few texts that fit have more. Up to here a refusal has the exact count, by which clients size a compaction.
_AMPLE_BYTES_PER_TOKEN = 6
# This near a cut in the text, tokens may differ from those of the whole.
UNSURE_TOKENS = 256


class Limit(msgspec.Struct, frozen=True):
    card: ModelCard
    # How many tokens will be kept. None refuses a text that is far past the context.
    kept: int | None = None
    keeps_end: bool = False
    only_counts: bool = False

    def needed(self, text: str, field: str, tokenizer: Tokenizer, *, may_cut: bool = True) -> str:
        """All of the text, or a part that has the tokens to keep. It may have the guard's signatures."""
        if len(text) <= PIECE_CHARACTERS:
            return text
        kept = self.kept if may_cut else None
        tokens = self.card.max_model_len if kept is None else kept + UNSURE_TOKENS
        is_modest = partial(_is_modest, size=_AMPLE_BYTES_PER_TOKEN * tokens, only_counts=self.only_counts)
        if is_modest(text) or is_modest(unsigned(text)):
            return text
        part, fewest = part_with(
            tokens, text, lambda piece: tokenizer.encode(unsigned(piece)), from_end=self.keeps_end
        )
        if kept is None and fewest >= tokens:
            raise prompt_too_long(f"at least {fewest}", self.card, field)
        return part


def _is_modest(text: str, size: int, only_counts: bool) -> bool:
    if only_counts and len(text) <= ALWAYS_COUNTED_CHARACTERS:
        return True
    return len(text) <= size and utf8_size(text) <= size
