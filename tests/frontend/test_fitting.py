"""Leaving out a conversation's oldest turns. Here a character is a token."""

import random
from itertools import pairwise

import pytest

from tokenbus_frontend.model.fitting import fitted
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import Conversation, Message, ToolCall

CONTEXT = 8000
BUDGET = CONTEXT * 7 // 8
INSTRUCTIONS = Message("system", ["s" * 500])


class Builder:
    def __init__(self):
        self.tokens = 0
        self._built = {}

    def __call__(self, conversation):
        length = size(conversation.messages)
        self.tokens += length
        self._built[name := str(len(self._built))] = conversation.messages
        return Prompt([0] * length, name, True)

    def kept(self, messages, max_tokens=None):
        conversation = Conversation(messages, overflow="drop_turns")
        return self._built[fitted(conversation, self, CONTEXT, max_tokens).text]


def size(messages):
    return sum(4 + len(message.parts[0]) for message in messages)


def growing(seed, rounds):
    """The conversation at each of its requests. Seed 0 is one question and then only calls."""
    chance, messages = random.Random(seed), [INSTRUCTIONS]

    def say(role, **fields):
        messages.append(Message(role, [f"{len(messages)} " + "x" * chance.randrange(100)], **fields))

    for round in range(rounds):
        if round == 0 or (seed and chance.random() < 0.3):
            say("user")
        else:
            ids = [f"{round}-{at}" for at in range(chance.randint(1, 2))]
            say("assistant", tool_calls=[ToolCall(id, "f", "{}") for id in ids])
            for id in ids:
                if seed and chance.random() < 0.1:
                    say("user")
                say("tool", tool_call_id=id)
        yield list(messages)


@pytest.mark.parametrize("seed", range(3))
def test_what_is_kept_fits_is_whole_and_mostly_begins_as_it_did_a_turn_ago(seed):
    prompts = []
    for messages in growing(seed, 300):
        kept = Builder().kept(messages)
        if size(messages) <= BUDGET:
            assert kept == messages
            continue
        assert BUDGET * 0.6 < size(kept) <= BUDGET
        assert (kept[0], kept[1].role, kept[2:]) == (INSTRUCTIONS, "user", messages[2 - len(kept) :])
        calls = [call.id for message in kept for call in message.tool_calls]
        assert calls == [message.tool_call_id for message in kept if message.role == "tool"]
        prompts.append(kept)
    extended = [later[: len(earlier)] == earlier for earlier, later in pairwise(prompts)]
    assert sum(extended) > 0.8 * len(extended) > 100


def test_the_work_does_not_grow_with_what_is_left_out():
    builder = Builder()
    kept = builder.kept([INSTRUCTIONS, *[Message("user", ["x" * 100])] * 20_000])
    assert size(kept) > BUDGET / 2
    assert builder.tokens < 12 * CONTEXT


@pytest.mark.parametrize(("max_tokens", "room"), [(100, 100), (None, 1000), (1500, 1500), (10**6, 2000)])
def test_the_answer_gets_its_room_up_to_a_quarter_of_the_context(max_tokens, room):
    fitting = [Message("user", ["x" * 96])] * ((CONTEXT - room) // 100)
    assert Builder().kept(fitting, max_tokens) == fitting
    assert len(Builder().kept([*fitting, fitting[0]], max_tokens)) <= len(fitting)


def test_a_last_turn_that_is_too_long_is_left_for_the_usual_refusal():
    last = Message("user", ["x" * CONTEXT])
    assert Builder().kept([INSTRUCTIONS, Message("user", ["Hi"]), last]) == [INSTRUCTIONS, last]
