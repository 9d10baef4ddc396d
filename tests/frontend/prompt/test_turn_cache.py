import re

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.tokenizers import BOS, EOS, KINDS, TURN, WORDS, small_tokenizer
from tokenbus_frontend.prompt.tokenizer import Tokenizer
from tokenbus_frontend.prompt.turn_cache import TurnCache

SPECIAL = re.compile("|".join(map(re.escape, (BOS, EOS, TURN))))
FILLER = " hello world" * 50
PIECES = st.lists(st.sampled_from([*WORDS, BOS, EOS, TURN, " ", "\n", "<think>", FILLER]), max_size=30)
NEIGHBOURS = {
    "plain": [],
    "strips before": [tokenizers.AddedToken(TURN, special=True, lstrip=True, normalized=False)],
    "strips after": [tokenizers.AddedToken(EOS, special=True, rstrip=True, normalized=False)],
    "overlaps": [tokenizers.AddedToken("world <|im", normalized=False)],
}


def make_tokenizer(kind="byte_level", added=()):
    tokenizer = tokenizers.Tokenizer.from_str(small_tokenizer(kind, "added").to_str())
    tokenizer.add_tokens(list(added))
    return Tokenizer(tokenizer.to_str())


@pytest.mark.parametrize("neighbours", NEIGHBOURS)
@pytest.mark.parametrize("kind", KINDS)
def test_cached_turns_give_the_ids_of_the_whole_text(kind, neighbours):
    tokenizer = make_tokenizer(kind, NEIGHBOURS[neighbours])
    cache = TurnCache(tokenizer, SPECIAL)

    @settings(derandomize=True, deadline=None, max_examples=15)
    @given(PIECES)
    def check(pieces):
        text = f"{FILLER} {TURN}".join(["", "".join(pieces), EOS + " ", "".join(pieces[::-1]), ""])
        assert [cache.encode(text, None) for _ in range(3)] == [tokenizer.encode(text)] * 3

    check()


def test_only_new_turns_are_encoded_unless_the_salt_differs():
    tokenizer, seen = make_tokenizer(), []
    encode = tokenizer.encode
    tokenizer.encode = lambda text: seen.append(text) or encode(text)
    cache = TurnCache(tokenizer, SPECIAL)
    history = f"{TURN}{FILLER * 4}"
    for _ in range(2):
        cache.encode(history + TURN, "a")
    seen.clear()
    cache.encode(f"{history}{TURN}new", "a")
    assert seen == [f"{TURN}new"]
    seen.clear()
    cache.encode(history, "b")
    assert "".join(seen) == history


def test_the_cache_stays_within_its_memory():
    cache = TurnCache(make_tokenizer(), SPECIAL, most_bytes=20_000)
    cache.encode("".join(f"{TURN}{turn // 2}{FILLER}" for turn in range(100)), None)
    assert 15_000 < cache.bytes <= 20_000


def test_one_long_turn_does_not_push_out_the_others():
    cache = TurnCache(make_tokenizer(), SPECIAL, most_bytes=20_000)
    cache.encode(f"{TURN}{FILLER}" * 5, None)
    held = cache.bytes
    cache.encode(f"{TURN}{FILLER * 10}" * 3, None)
    assert cache.bytes == held > 0
