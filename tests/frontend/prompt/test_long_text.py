import random
from functools import cache

import pytest
import tokenizers

from tests.frontend.prompt.small_models import FAMILIES, card_of, chat, definition
from tests.support.hub import download_model
from tokenbus_frontend.model import Model
from tokenbus_frontend.prompt import long_text
from tokenbus_frontend.prompt import tokenizer as tokenizer_module
from tokenbus_frontend.prompt.tokenizer import Tokenizer
from tokenbus_frontend.request import GenerationRequest, Message, Sampling, Tool, Toolset
from tokenbus_frontend.request.errors import ApiError

WORDS = [
    "hi",
    " hi",
    " end",
    "It's",
    " ",
    "\n",
    "\r\n\t",
    ".",
    "...",
    "<|",
    "|>",
    "12345",
    "東京、",
    "e\u0301",
    "🦩",
]
WORDS += ["<|im_end|>", "<s>", " </s> ", "<tool_call>", '{"a":[1,2]}', "ﬁ"]
RUNS = [" ", "a", "7", "=", "\n", "hi", "<|im_end|>"]


@cache
def source_of(family):
    return (download_model() / "tokenizer.json").read_text() if family == "real" else definition(family)


def odd_text(seed, words):
    chance = random.Random(seed)
    return "".join(
        chance.choice(RUNS) * chance.randrange(700) if chance.random() < 0.005 else chance.choice(WORDS)
        for _ in range(words)
    )


@pytest.fixture
def encoded(monkeypatch):
    """The length of each text that reaches the library."""
    lengths, run = [], tokenizer_module.run_tokenizer

    def watched(encode, text):
        lengths.append(len(text))
        return run(encode, text)

    monkeypatch.setattr(tokenizer_module, "run_tokenizer", watched)
    return lengths


@pytest.mark.parametrize("family", [*FAMILIES, "real"])
def test_a_text_in_pieces_has_the_ids_of_the_whole(family, encoded, monkeypatch):
    for module in (long_text, tokenizer_module):
        monkeypatch.setattr(module, "PIECE_CHARACTERS", 600)
    text, library = odd_text(family, 8000), tokenizers.Tokenizer.from_str(source_of(family))
    assert Tokenizer(source_of(family)).encode(text) == library.encode(text, add_special_tokens=False).ids
    assert max(encoded) < len(text) / 4


def prompt_for(source, context=4096, **options):
    template = "{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}"
    request = GenerationRequest(id="", model="m", prompts=[source], sampling=Sampling(), **options)
    return Model(card_of(template, max_model_len=context)).prepare(request)[0]


@pytest.mark.parametrize("word", ["hi hi ", "a", "🦩", "<|im_end|>"])
@pytest.mark.parametrize("place", ["prompt", "user", "assistant", "tools"])
def test_tokenizing_stops_past_the_context_with_a_count_that_is_true(place, word, encoded):
    text = word * (1_000_000 // len(word))
    tools = Toolset([Tool("look", text)])
    source = {"prompt": text, "tools": chat("hi", toolset=tools)}.get(place) or chat(Message(place, [text]))
    with pytest.raises(ApiError, match=r"^prompt is too long: at least \d+ tokens > 4095") as refusal:
        prompt_for(source)
    assert sum(encoded) < 70_000
    tokens = len(Tokenizer(definition("byte_level")).encode(word * 100)) // 100 * (len(text) // len(word))
    assert 4096 <= int(refusal.value.message.split()[6]) <= tokens


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("wrap", [str, chat])
def test_truncation_gives_the_tokens_of_the_whole_from_a_part(side, wrap, encoded):
    source = wrap(odd_text(1, 40_000))
    whole = prompt_for(source, context=10**6).token_ids
    work = sum(encoded)
    cut = prompt_for(source, truncate_prompt_tokens=3000, truncation_side=side).token_ids
    assert cut == (whole[-3000:] if side == "left" else whole[:3000])
    assert sum(encoded) - work < work / 2


def test_a_text_past_the_context_is_still_counted_for_a_client_that_asks():
    text = "hi " * 30_000
    assert prompt_for(text, only_counts=True) == prompt_for(text, context=10**6)
