"""Each token's bytes, read from the tokenizer's JSON so that no `tokenizers` version changes them."""

from array import array
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import msgspec

from tokenbus_frontend.output.spelling import Spelling


class _AddedToken(msgspec.Struct):
    id: int
    content: str
    special: bool = False


class _Model(msgspec.Struct):
    # A Unigram model lists its entries in id order, each with a score.
    vocab: dict[str, int] | list[tuple[str, float]]


class _TokenizerFile(msgspec.Struct):
    model: _Model
    added_tokens: list[_AddedToken] = []
    decoder: dict[str, Any] | None = None


class Vocabulary:
    def __init__(self, tokenizer_json: str) -> None:
        try:
            file = msgspec.json.decode(tokenizer_json, type=_TokenizerFile)
        except msgspec.DecodeError as error:
            raise ValueError(f"the tokenizer is not in the `tokenizers` JSON format: {error}") from None
        spelling = Spelling(file.decoder)
        table = _spell_all(file, spelling)
        self.size = len(table)
        self.longest_token = max(map(len, table))
        self.pads_first_word = spelling.pads_first_word
        self.special_ids = frozenset(token.id for token in file.added_tokens if token.special)
        self.added_tokens = frozenset(token.content for token in file.added_tokens)
        self.added_ids = frozenset(token.id for token in file.added_tokens)
        # One block with offsets takes a fifth of the memory of a list of bytes objects.
        self._block = b"".join(table)
        self._starts = array("I", accumulate(map(len, table), initial=0))
        # What `plain_text` has answered so far.
        self.plain_texts: dict[int, str] = {}

    def raw(self, token: int) -> bytes:
        """The token's own bytes. A model may have more ids than its tokenizer, and those have none."""
        if 0 <= token < self.size:
            return self._block[self._starts[token] : self._starts[token + 1]]
        return b""

    def plain_text(self, token: int) -> str:
        """The token's text, or "" if it is special or is not whole characters."""
        try:
            text = "" if token in self.special_ids else self.raw(token).decode()
        except UnicodeDecodeError:
            text = ""
        self.plain_texts[token] = text
        return text

    def decode(self, ids: Iterable[int], *, skip_special_tokens: bool = False) -> str:
        if skip_special_tokens:
            ids = [token for token in ids if token not in self.special_ids]
        text = b"".join(map(self.raw, ids)).decode(errors="replace")
        return text.removeprefix(" ") if self.pads_first_word else text


def _spell_all(file: _TokenizerFile, spelling: Spelling) -> list[bytes]:
    vocab = file.model.vocab
    if isinstance(vocab, dict):
        spelled = {token: spelling.spell(entry) for entry, token in vocab.items()}
    else:
        spelled = {token: spelling.spell(entry) for token, (entry, _) in enumerate(vocab)}
    spelled.update({token.id: spelling.spell(token.content, added=True) for token in file.added_tokens})
    if not spelled:
        raise ValueError("the tokenizer has an empty vocabulary")
    return [spelled.get(token, b"") for token in range(max(spelled) + 1)]
