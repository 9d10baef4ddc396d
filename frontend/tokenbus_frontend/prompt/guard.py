"""The special-token guard: only tokens that the template itself wrote are special.

The template's spellings are signed with a secret before it runs. Whatever spelling comes out unsigned was
made of client data, by whatever joining or trimming, and is encoded as plain text.
"""

import re
import secrets
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from tokenbus_frontend.prompt.tokenizer import Tokenizer
from tokenbus_frontend.prompt.turn_cache import TurnCache
from tokenbus_frontend.request.meter import spend

# Written before a spelling. No filter that a template may apply (case, JSON, HTML) alters these characters.
_SECRET = f"~{secrets.randbits(96)}"
SIGNATURE = _SECRET + "^"
# Written before the start of a spelling that the template may complete, as in `'<|' + role + '|>'`.
OPENING_SIGNATURE = _SECRET + "!"
_SIGNED_CHARACTER = re.compile(f"(?:{_SECRET}[!^])*.", re.DOTALL)
# Normalised messages are made of these whatever a client writes.
_OUR_WORDS = {"role", "system", "developer", "user", "assistant", "tool", "content", "type", "text", "name"}
_OUR_WORDS |= {"id", "function", "arguments", "tool_calls", "tool_call_id", "reasoning", "thinking"}


def is_signed(text: str) -> bool:
    return _SECRET in text


def signed_characters(text: str) -> list[str]:
    """Each character together with the signature before it, if any."""
    return _SIGNED_CHARACTER.findall(text)


def unsigned(text: str) -> str:
    # One character is found many times as fast as a string.
    if _SECRET[0] in text:
        text = text.replace(SIGNATURE, "")
    return text.replace(OPENING_SIGNATURE, "") if _SECRET[0] in text else text


class Guard:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        names = tokenizer.special_spellings
        spellings = _pattern_of(names) if names else "(?!)"
        self._spelling = re.compile(spellings)
        self._turns = TurnCache(tokenizer, self._spelling)
        self._signed = re.compile(f"{re.escape(SIGNATURE)}({spellings})")
        self._composed = re.compile(f"{re.escape(OPENING_SIGNATURE)}({spellings})?")
        self._beginnings = {name[:end] for name in names for end in range(1, len(name))}
        openers = "".join(sorted({re.escape(name[0]) for name in names}))
        # An unfinished spelling runs to the end of its literal, or to a field of `format` or `%`.
        unfinished = f"(?=([{openers}][^{{%]*))" if openers else "(?!)"
        self._signable = re.compile(f"{spellings}|{unfinished}")

    def sign(self, literal: str) -> str:
        """Vouch for the special tokens in text that is the template's own."""

        def signed(match: re.Match[str]) -> str:
            if match[0]:
                return SIGNATURE + match[0]
            return OPENING_SIGNATURE if match[1] in self._beginnings else ""

        return self._signable.sub(signed, literal)

    def composed_spellings(self, rendered: str) -> set[str]:
        return set(self._composed.findall(rendered)) - {""}

    def settle_composed(self, rendered: str, usual: Collection[str], client_data: Any) -> str:
        """Sign the spellings that the template began, unless client data may have finished them."""
        if OPENING_SIGNATURE not in rendered:
            return rendered
        own = {
            spelling
            for spelling in self.composed_spellings(rendered)
            if spelling in usual or not _may_finish(spelling, client_data)
        }
        return self._composed.sub(lambda match: SIGNATURE * (match[1] in own) + (match[1] or ""), rendered)

    def encode(
        self, rendered: str, text: str, cache_salt: str | None = None, reused: list[int] | None = None
    ) -> list[int]:
        """`text` is `rendered` without its signatures. For `reused`, see `TurnCache.encode`."""
        tokenizer = self._tokenizer
        all_signed = len(self._spelling.findall(text)) == len(self._signed.findall(rendered))
        if all_signed and not tokenizer.normalises_into_specials:
            return self._turns.encode(text, cache_salt, reused)
        return tokenizer.encode_pieces([unsigned(piece) for piece in self._signed.split(rendered)])


def _pattern_of(spellings: Iterable[str]) -> str:
    """Match the longest spelling. Shared beginnings are factored out, as there may be thousands."""
    endings: dict[str, list[str]] = {}
    for spelling in spellings:
        endings.setdefault(spelling[:1], []).append(spelling[1:])
    may_end = endings.pop("", None) is not None
    branches = [
        re.escape(first + rest[0]) if len(rest) == 1 else re.escape(first) + _pattern_of(rest)
        for first, rest in endings.items()
    ]
    if len(branches) == 1 and not may_end:
        return branches[0]
    return f"(?:{'|'.join(branches)}{'|' if may_end else ''})"


def _may_finish(spelling: str, client_data: Any) -> bool:
    spend()
    endings = tuple(spelling[start:].lower() for start in range(1, len(spelling)))
    texts = (text for text in strings_in(client_data) if text not in _OUR_WORDS)
    fragments = (text.strip()[: len(spelling)].lower() for text in texts)
    return any(text and (text in endings[0] or text.startswith(endings)) for text in fragments)


def strings_in(data: Any) -> Iterator[str]:
    """Every string in JSON-like data, keys too."""
    pending = [data]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list | tuple):
            pending += value
