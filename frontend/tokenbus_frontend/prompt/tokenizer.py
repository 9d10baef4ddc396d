"""Text to token ids, the same on tokenizers 0.x and 1.x."""

import secrets
from functools import partial
from typing import Any

import msgspec
import tokenizers

from tokenbus_frontend.prompt.long_text import PIECE_CHARACTERS, encode_in_pieces
from tokenbus_frontend.prompt.long_text import Encode as Encode  # Released here.
from tokenbus_frontend.request.meter import run_tokenizer

# On 0.x only batch calls release the GIL, and they cost more to start.
LONG_TEXT_CHARACTERS = 512
# Longer than any added token.
CONTEXT_CHARACTERS = 128
_UNMETERED_CHARACTERS = 2048


class _Model(msgspec.Struct):
    type: str = ""
    unk_id: int | None = None
    unk_token: str | None = None


class _AddedToken(msgspec.Struct):
    id: int
    content: str
    special: bool = False
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool = False


class _Outline(msgspec.Struct):
    """A tokenizer file without its vocabulary, which is large."""

    model: _Model
    added_tokens: list[_AddedToken] = []
    normalizer: Any = None


class Tokenizer:
    """Safe to share between threads.

    Each special token has a secret second spelling, its alias. `encode_pieces` takes only aliases for
    special tokens. Since it still encodes the text in one piece, prefix spaces and whitespace stripping
    around special tokens stay the library's business.
    """

    def __init__(self, definition: str) -> None:
        outline = msgspec.json.decode(definition, type=_Outline)
        editable = tokenizers.Tokenizer.from_str(definition)
        added = outline.added_tokens
        specials = [token for token in added if token.special]
        secret = secrets.token_hex(12)
        self._aliases = {token.content: f"<{secret}x{index}>" for index, token in enumerate(specials)}
        ordinary = [_as_ordinary(token, self._aliases.get(token.content, token.content)) for token in added]
        build = _build_compiled if hasattr(editable, "compile") else _build_classic
        self._plain, aliased, encode, encode_aliased = build(editable, ordinary)
        self.encode: Encode = partial(self._encode, encode)
        self._encode_aliased: Encode = partial(self._encode, encode_aliased)

        self.special_spellings = list(self._aliases)
        new_ids = {token.content: id for id, token in aliased.get_added_tokens_decoder().items()}
        self._real_ids = {new_ids[new.content]: [old.id] for new, old in zip(ordinary, added, strict=True)}
        # These are tokens only in some places, such as after a space.
        self._conditional_ids = {
            token.content: new_ids[self._aliases[token.content]]
            for token in specials
            if token.single_word or (token.normalized and outline.normalizer is not None)
        }
        self._spell_out_specials(specials, outline.model, aliased)
        self.opening_ids, self.closing_ids = self._ids_around_text()
        self.cuts_before_specials = not self._conditional_ids and _specials_stand_alone(added)
        # Whether text may become a special token only once normalised, as full-width brackets do.
        self.normalises_into_specials = outline.normalizer is not None and (
            outline.model.type == "Unigram" or any(token.normalized for token in specials)
        )

    def _encode(self, encode: Encode, text: str) -> list[int]:
        if len(text) <= _UNMETERED_CHARACTERS:
            return encode(text)
        if len(text) <= PIECE_CHARACTERS:
            return run_tokenizer(encode, text)
        return encode_in_pieces(partial(run_tokenizer, encode), text)

    def encode_pieces(self, pieces: list[str]) -> list[int]:
        """Encode plain text and special tokens in turn: text, token, text and so on."""
        real_ids = self._real_ids
        token_ids: list[int] = []
        for token in self._encode_aliased(self._with_aliases(pieces)):
            if token in real_ids:
                token_ids += real_ids[token]
            else:
                token_ids.append(token)
        return token_ids

    def _with_aliases(self, pieces: list[str]) -> str:
        written = [pieces[0]]
        for spelling, after in zip(pieces[1::2], pieces[2::2], strict=True):
            is_token = spelling not in self._conditional_ids or self._is_recognised(spelling, written, after)
            written += (self._aliases[spelling] if is_token else spelling, after)
        return "".join(written)

    def _is_recognised(self, spelling: str, written: list[str], after: str) -> bool:
        """An alias that is not would reach the model as text."""
        before = "".join(piece[-CONTEXT_CHARACTERS:] for piece in written[-3:])
        with_alias, without = (
            self._encode_aliased(before + middle + after[:1]).count(self._conditional_ids[spelling])
            for middle in (self._aliases[spelling], spelling)
        )
        return with_alias > without

    def _spell_out_specials(self, specials: list[_AddedToken], model: _Model, aliased: Any) -> None:
        """Some vocabularies also hold special tokens as ordinary pieces, which plain text can reach."""
        for token in specials:
            piece = aliased.token_to_id(token.content)
            if piece is not None and piece != model.unk_id and token.content != model.unk_token:
                self._real_ids[piece] = [id for letter in token.content for id in self._letter_ids(letter)]

    def _letter_ids(self, letter: str) -> list[int]:
        piece = self._plain.token_to_id(letter)
        if piece is not None and letter not in self._aliases:
            return [piece]
        pieces = [self._plain.token_to_id(f"<0x{byte:02X}>") for byte in letter.encode()]
        return self._encode_aliased(letter) if None in pieces else pieces

    def _ids_around_text(self) -> tuple[list[int], list[int]]:
        """What the post-processor puts before and after any text: BOS and the like."""
        bare = self.encode("a")
        whole = self._plain.encode("a", add_special_tokens=True).ids
        start = next(at for at in range(len(whole) + 1) if whole[at : at + len(bare)] == bare)
        return whole[:start], whole[start + len(bare) :]


def _specials_stand_alone(added: list[_AddedToken]) -> bool:
    """Whether no token reaches over the start of a special one: neither an added token, nor its spaces."""
    openers = {token.content[:1] for token in added if token.special}
    return not any(opener.isspace() for opener in openers) and not any(
        token.single_word or (token.special and token.lstrip) or not openers.isdisjoint(token.content[1:])
        for token in added
    )


def _as_ordinary(token: _AddedToken, spelling: str) -> Any:
    return tokenizers.AddedToken(
        spelling,
        single_word=token.single_word,
        lstrip=token.lstrip,
        rstrip=token.rstrip,
        normalized=token.normalized,
        special=False,
    )


def _build_compiled(editable: Any, ordinary: list[Any]) -> tuple[Any, Any, Encode, Encode]:
    """1.x chooses per call whether special tokens are text, so one tokenizer does both jobs."""
    editable.padding = editable.truncation = None
    editable.add_tokens(ordinary)
    compiled = editable.compile()
    encode = compiled.encode
    return (
        compiled,
        compiled,
        lambda text: encode(text, add_special_tokens=False).ids,
        lambda text: encode(text, add_special_tokens=False, encode_special_tokens=True).ids,
    )


def _build_classic(plain: Any, ordinary: list[Any]) -> tuple[Any, Any, Encode, Encode]:
    """On 0.x that choice is state, so a second tokenizer, which shares the vocabulary, has no specials."""
    plain.no_padding()
    plain.no_truncation()
    aliased = tokenizers.Tokenizer(plain.model)
    aliased.normalizer = plain.normalizer
    aliased.pre_tokenizer = plain.pre_tokenizer
    aliased.add_tokens(ordinary)
    return plain, aliased, _classic_encoder(plain), _classic_encoder(aliased)


def _classic_encoder(tokenizer: Any) -> Encode:
    def encode(text: str) -> list[int]:
        if len(text) < LONG_TEXT_CHARACTERS:
            encoding = tokenizer.encode(text, add_special_tokens=False)
        else:
            [encoding] = tokenizer.encode_batch_fast([text], add_special_tokens=False)
        token_ids: list[int] = encoding.ids
        return token_ids

    return encode
