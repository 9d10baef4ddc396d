"""Calls are the same wherever the tokens' boundaries fall, and broken ones lose nothing."""

import copy
import json
import random

import orjson
import pytest
from transformers.utils.chat_parsing import ResponseParser

from tests.frontend.output.call_formats import (
    FORMATS,
    PROMPTS,
    TAGS,
    reasoned,
    script_of,
    tokenizer_of,
    written,
)
from tests.frontend.output.harness import logprob_bytes
from tests.support.tokenizers import KINDS, MARKERS
from tokenbus_frontend.output.piece import Role
from tokenbus_frontend.request import Tool, Toolset
from tokenbus_frontend.request.events import CallBroken, CallEnd
from tokenbus_protocol.formats.reading.splitter import Splitter
from tokenbus_protocol.formats.template import built_in_sources

TYPES = {"text": "string", "count": "number", "flag": "boolean", "items": "array", "more": "object"}
SCHEMA = {"properties": {key: {"type": name} for key, name in TYPES.items()}}
TOOLSET = Toolset([Tool("weather", parameters=SCHEMA), Tool("get-time.v2", parameters=SCHEMA)])
WORDS = ("hello", " world", "é", "鱻🦩", '"', "\\", "\n", "{", "}", "]", ",", "<", " ", "\t")


def random_calls(chance, words=WORDS):
    def text():
        return "".join(chance.choices(words, k=chance.randrange(5)))

    calls = []
    for _ in range(chance.randint(1, 3)):
        values = [text(), chance.choice([0, -1.5e-7, 42]), True, [text(), None, []], {text(): {"a": 1}}]
        arguments = chance.sample(list(zip(TYPES, values, strict=True)), chance.randrange(4))
        calls.append((chance.choice(TOOLSET.tools).name, dict(arguments)))
    return calls


def run(form, kind, markers, text, **options):
    """Also checks what holds for any output: exact token ids and logprobs."""
    script, tokenizer = script_of(form, kind, markers), tokenizer_of(kind, markers)
    # Each token's own bytes must join to the text, so no word may be padded with a space.
    unpadded = _unpadded(tokenizer)
    ids = [*unpadded.encode(text, add_special_tokens=False).ids, script.eos]
    answer, choice = script.run(ids, prompt=PROMPTS[form], toolset=TOOLSET, **options)
    assert answer.token_ids == ids
    assert choice.completion_tokens == len(ids)
    if options.get("cover") == "all":
        assert [entry.id for entry in answer.logprobs] == ids
    else:
        assert b"".join(logprob_bytes(answer)) == answer.text.encode()
    return answer


_UNPADDED = {}


def _unpadded(tokenizer):
    if id(tokenizer) not in _UNPADDED:
        _UNPADDED[id(tokenizer)] = twin = copy.deepcopy(tokenizer)
        if twin.normalizer is not None:
            twin.normalizer = twin.normalizer[1]
    return _UNPADDED[id(tokenizer)]


def calls_of(answer):
    return [(block.first.name, orjson.loads(block.text)) for block in answer.blocks if block.is_whole_call]


@pytest.mark.parametrize("markers", MARKERS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", FORMATS)
def test_the_events_fold_to_the_calls_that_were_written(form, kind, markers):
    chance = random.Random(f"{form} {kind} {markers}")
    # The format's own markers turn up within strings. Other special tokens would be skipped.
    words = [*WORDS, *(tag for tag in TAGS if tag in written(form, [("weather", {})]))]
    for _ in range(8):
        calls, thought = random_calls(chance, words), chance.choice(["", "a < b"])
        text = (reasoned(form, thought) if thought else "") + written(form, calls)
        answer = run(form, kind, markers, text, cover=chance.choice(["all", "answer"]))
        assert (calls_of(answer), answer.reasoning, answer.text) == (calls, thought, "")
        assert answer.finish.reason == "tool_calls"


def _verdicts(form, pieces):
    """Each byte's role, and the bytes that are inserted, without the boundaries between them."""
    splitter = Splitter(script_of(form).decoder.format.start, tools={t.name: t for t in TOOLSET.tools})
    for piece in pieces:
        splitter.push(piece)
    splitter.push(b"", final=True)
    inserted = [
        (role, byte) for role, data in splitter.verdicts if isinstance(data, bytes) for byte in data or [0]
    ]
    return inserted, sum(length for role, length in splitter.verdicts if role is Role.ANSWER)


@pytest.mark.parametrize("form", FORMATS)
def test_a_boundary_at_any_byte_gives_the_same_verdicts(form):
    chance = random.Random(form)
    for _ in range(2):
        data = (reasoned(form, "so") + written(form, random_calls(chance)) + " Done.").encode()
        whole = _verdicts(form, [data])
        assert whole[0]
        for place in range(len(data)):
            assert _verdicts(form, [data[:place], data[place:]]) == whole, data[:place]


@pytest.mark.parametrize("form", ["hermes", "qwen3_coder", "mistral/array", "openai", "openai/recipient"])
def test_calls_equal_those_of_transformers_parser(form):
    source = copy.deepcopy(built_in_sources()[form.split("/")[0]])
    for part in (source, *source["fields"].values()):
        part.pop("tokenbus", None)
    chance = random.Random(form)
    for _ in range(10):
        # That parser ends a call at a marker within a string, and has no schema to type tags by.
        calls = [(name, {"text": "x" + json.dumps(values)}) for name, values in random_calls(chance, WORDS)]
        oracle = ResponseParser(source, prefix="")
        oracle.feed(written(form, calls))
        message, _ = oracle.finalize()
        (found,) = [value for name, value in message.items() if name.startswith("tool_calls")]
        found = found[0] if form == "mistral/array" else found
        expected = [(each["function"]["name"], each["function"]["arguments"]) for each in found]
        assert calls_of(run(form, "byte_level", "several", written(form, calls))) == expected


@pytest.mark.parametrize("markers", ["several", "special"])
@pytest.mark.parametrize("form", FORMATS)
def test_mutated_or_truncated_output_never_raises_nor_loses_text(form, markers):
    chance, broken = random.Random(f"{form} {markers}"), 0
    for _ in range(60):
        text = written(form, random_calls(chance, WORDS)[:1]).strip()
        place = chance.randrange(1, len(text))
        rest = chance.choice(["", text[place + 1 :], chance.choice(WORDS) + text[place:], text])
        answer = run(form, "byte_level", markers, text := text[:place] + rest)
        calls_of(answer)
        kinds = [type(event) for event in answer.events]
        broken += CallBroken in kinds
        if CallEnd not in kinds:
            # Outside a call, a channel's markers are framing, and other special tokens are skipped.
            assert _unmarked(form, answer.text) == _unmarked(form, text)
    assert broken


def _unmarked(form, text):
    if not form.startswith("openai"):
        return text
    return text.replace("<|start|>", "").replace("<|end|>", "")
