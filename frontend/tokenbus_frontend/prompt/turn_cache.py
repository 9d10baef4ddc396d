"""The token ids of recent chat turns, since each request of a conversation repeats all that came before."""

import re
import sys
import threading
from array import array
from collections import OrderedDict
from collections.abc import Sequence

from tokenbus_frontend.prompt.shared_ids import shared
from tokenbus_frontend.prompt.tokenizer import Tokenizer
from tokenbus_frontend.request.meter import spend

# Shorter text is encoded about as quickly as it is looked up, so short turns are taken together.
_SHORTEST_PART = 512
_MOST_BYTES = 16 * 2**20
_ENTRY_BYTES = 200
# So that no single turn pushes out all others.
_FEWEST_PARTS = 4
_SIGHTINGS = 2**15

# With the cache's salt, so that the time taken tells nothing of prompts under another salt.
_Key = tuple[str | None, str]


class TurnCache:
    """Cuts text before special tokens, where the tokenizer cuts it too. Safe to share between threads."""

    def __init__(self, tokenizer: Tokenizer, special: re.Pattern[str], most_bytes: int = _MOST_BYTES) -> None:
        self.bytes = 0
        self._tokenizer = tokenizer
        self._special = special
        self._most_bytes = most_bytes
        self._parts: OrderedDict[_Key, tuple[int, ...]] = OrderedDict()
        self._sightings = array("q", [0]) * _SIGHTINGS
        self._lock = threading.Lock()

    def encode(self, text: str, salt: str | None, reused: list[int] | None = None) -> list[int]:
        """`reused` collects the lengths of the parts whose ids are the cache's own objects."""
        if len(text) < 4 * _SHORTEST_PART or not self._tokenizer.cuts_before_specials:
            return self._tokenizer.encode(text)
        token_ids: list[int] = []
        start = 0
        while cut := self._special.search(text, start + _SHORTEST_PART):
            part = self._encode_part((salt, text[start : (start := cut.start())]))
            if isinstance(part, tuple) and reused is not None:
                reused.append(len(part))
            # A list is new, so it need not be copied.
            if isinstance(part, list) and not token_ids:
                token_ids = part
            else:
                token_ids += part
        token_ids += self._tokenizer.encode(text[start:])
        return token_ids

    def _encode_part(self, key: _Key) -> Sequence[int]:
        with self._lock:
            if (known := self._parts.get(key)) is not None:
                self._parts.move_to_end(key)
                return known
        spend()
        encoded = self._tokenizer.encode(key[1])
        # Storing costs half as much as encoding, so it waits until a part is seen again.
        digest = hash(key)
        if self._sightings[digest % _SIGHTINGS] != digest:
            self._sightings[digest % _SIGHTINGS] = digest
            return encoded
        token_ids = tuple(shared(encoded))
        if _size(key, token_ids) > self._most_bytes // _FEWEST_PARTS:
            return token_ids
        with self._lock:
            if key not in self._parts:
                self._parts[key] = token_ids
                self.bytes += _size(key, token_ids)
            while self.bytes > self._most_bytes:
                self.bytes -= _size(*self._parts.popitem(last=False))
        return token_ids


def _size(key: _Key, token_ids: tuple[int, ...]) -> int:
    return sum(map(sys.getsizeof, (*key, token_ids))) + _ENTRY_BYTES
