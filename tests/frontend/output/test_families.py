"""A model whose markers are new works from its chat template alone: reading, and the forced grammar."""

import json
import random
from functools import cache

import pytest

from tests.frontend.grammar.test_turn_grammar import accepts
from tests.frontend.output.harness import HEADER, Script, logprob_bytes
from tests.frontend.output.test_calls import calls_of
from tests.support.families import FAMILIES, family_card, tokenizer_for
from tests.support.tokenizers import EOS, MARKERS
from tokenbus_frontend.grammar.turn import turn_grammar
from tokenbus_frontend.request import Conversation, Message, Tool, Toolset
from tokenbus_frontend.request.events import CallArguments, CallEnd
from tokenbus_protocol.formats.catalog import choose_format
from tokenbus_protocol.formats.report import with_format

PROPERTIES = {
    "zip": {"type": "string"},
    "note": {"type": "string"},
    "unit": {"enum": ["C", "F"]},
    "days": {"type": "integer"},
    "metric": {"type": "boolean"},
    "hours": {"type": "array", "items": {"type": "integer"}},
    "opts": {"type": "object"},
}
TOOLS = [Tool("weather", parameters={"properties": PROPERTIES, "required": ["days"]}), Tool("get-time.v2")]
VALUES = ["0150", 'if a < b:\n  say("é\'", \\d)', "C", 3, True, [6, 18], {"lang": "fr", "more": [None, 1.5]}]
ARGUMENTS = dict(zip(PROPERTIES, VALUES, strict=True))
CALLS = [("weather", ARGUMENTS), ("get-time.v2", {})]

pytestmark = pytest.mark.parametrize("name", FAMILIES)


@cache
def script_of(name, markers):
    card = family_card(name, markers)
    return Script(with_format(card, choose_format(card)))


def prompt_of(name):
    return HEADER + FAMILIES[name].reasoning[0] * FAMILIES[name].opens_reasoning


def say(name, text, markers="added"):
    ids = tokenizer_for(name, markers).encode(text).ids
    answer, choice = script_of(name, markers).run(ids, prompt=prompt_of(name), toolset=Toolset(TOOLS))
    assert (answer.token_ids, choice.completion_tokens) == (ids, len(ids))
    assert b"".join(logprob_bytes(answer)) == answer.text.encode()
    return answer


def test_its_format_is_derived_and_proved(name):
    choice = choose_format(family_card(name))
    for found in (choice.reasoning, choice.calls):
        assert (found.origin, found.proof) == ("derived from the chat template", "proved")


@pytest.mark.parametrize("markers", MARKERS)
def test_reasoning_answers_and_calls_are_read(name, markers):
    family = FAMILIES[name]
    answer = say(name, family.reasoned("So.") + "Sunny.".join(family.answer) + EOS, markers)
    assert (answer.reasoning, answer.text, answer.finish.reason) == ("So.", "Sunny.", "stop")
    answer = say(name, family.reasoned("So.") + family.write(CALLS) + EOS, markers)
    assert (answer.reasoning, answer.text, calls_of(answer)) == ("So.", "", CALLS)
    assert answer.finish.reason == "tool_calls"


def test_a_call_ends_reasoning_that_is_still_open(name):
    family = FAMILIES[name]
    answer = say(name, family.reasoned("So. " + family.write(CALLS)) + EOS)
    assert (answer.reasoning, answer.text, calls_of(answer)) == ("So.", "", CALLS)


@pytest.mark.parametrize("ending", ["", EOS], ids=["by the limit", "by the model"])
def test_a_stream_never_offers_a_call_whose_value_was_cut(name, ending):
    family, whole = FAMILIES[name], 0
    text = family.write(CALLS[:1])
    for place in range(len(text) + 1):
        answer = say(name, family.reasoned("") + text[:place] + ending)
        streamed = "".join(event.text for event in answer.events if type(event) is CallArguments)
        try:
            arguments = json.loads(streamed)
        except ValueError:
            assert CallEnd not in map(type, answer.events)
        else:
            whole += 1
            assert arguments.items() <= ARGUMENTS.items(), text[:place]
    assert whole


def test_mutated_output_never_raises_and_gives_only_valid_arguments(name):
    family, chance, broken = FAMILIES[name], random.Random(name), 0
    text = family.write(CALLS)
    for _ in range(100):
        place = chance.randrange(len(text))
        extra = chance.choice(["", "\n", '"', "'", "\\", "é", *family.markers])
        answer = say(
            name, family.reasoned("") + text[:place] + extra + text[place + chance.randrange(3) :] + EOS
        )
        assert all(isinstance(arguments, dict) for _, arguments in calls_of(answer))
        broken += bool(answer.text)
    assert broken


@pytest.mark.vllm
def test_a_forced_call_is_spelled_as_the_template_spells_it(name):
    family = FAMILIES[name]
    conversation = Conversation([Message("user", ["Hi"])], toolset=Toolset(TOOLS, "required"))
    grammar = turn_grammar(script_of(name, "added").decoder.format, conversation, prompt_of(name), None)
    for calls in (CALLS, [("weather", {"days": 1})]):
        assert accepts(grammar, family.reasoned("So.") + family.write(calls))
    for wrong in ({"days": "x"}, {"zip": "1"}, {"unit": "K", "days": 1}, {"days": 1, "hours": ["x"]}):
        assert not accepts(grammar, family.reasoned("So.") + family.write([("weather", wrong)]))
    assert not accepts(grammar, family.reasoned("So.") + "Sunny.")
    assert not accepts(grammar, family.reasoned(family.write([("weather", {})])) + family.write(CALLS))
