"""What a template cannot take of a history is repaired, and the repair is named."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.frontend.prompt.small_models import builder_of, chat
from tests.support.picky_templates import TEMPLATES
from tokenbus_frontend.prompt.needs import TemplateNeeds
from tokenbus_frontend.prompt.repair.results import paired
from tokenbus_frontend.request import Message, ToolCall

ANYTHING, MAPPING = "takes anything", "wants a mapping"
STRICT, NO_TOOLS = "alternates around tool use", "alternates and knows no tools"


def built(template, *turns):
    prompt = builder_of(TEMPLATES[template]).build(chat(*turns))
    return prompt.text.removesuffix("assistant:"), set(prompt.repairs)


def calling(*ids, arguments="{}"):
    return Message("assistant", tool_calls=[ToolCall(id, f"f{id}", arguments) for id in ids])


def result(id):
    return Message("tool", [f"r{id}"], tool_call_id=id)


def answer(*texts):
    return Message("assistant", list(texts))


@pytest.mark.parametrize("template", [ANYTHING, MAPPING, STRICT])
def test_a_sound_history_is_left_alone(template):
    assert built(template, "u", calling("1", "2"), result("1"), result("2"), answer("a"), "v")[1] == set()


def test_results_sent_in_another_order_follow_their_calls_for_a_template_that_prints_no_ids():
    assert built(ANYTHING, "u", calling("1", "2"), result("2"), "v", result("1")) == (
        "user:u;assistant:(f1 {})(f2 {});tool:r1;tool:r2;user:v;",
        {"tool_results"},
    )


def test_a_missing_result_does_not_give_a_call_its_neighbours():
    text, _ = built(ANYTHING, "u", calling("1", "2"), result("2"))
    assert text.endswith("tool:[This call has no result.];tool:r2;")


def test_calls_in_turns_of_their_own_are_joined_before_their_results():
    text, _ = built(ANYTHING, "u", calling("1"), calling("2"), result("1"), result("2"))
    assert text == "user:u;assistant:(f1 {})(f2 {});tool:r1;tool:r2;"


@pytest.mark.parametrize(
    "arguments", ['{"city": "Os', '"Oslo"', "[1]", "[" * 5000, r'{"a": "\ud83e"}'], ids=len
)
def test_arguments_that_are_no_object_are_shown_to_a_template_that_wants_a_mapping(arguments):
    assert built(MAPPING, "u", calling("1", arguments=arguments), result("1")) == (
        f"user:u;assistant:(f1 invalid_json={arguments});tool:r1;",
        {"arguments"},
    )


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["u", "v"], "user:u\n\nv;"),
        (["u", answer("a"), answer("b"), "v"], "user:u;assistant:a\n\nb;user:v;"),
        ([answer("a"), "u"], "user:[No message.];assistant:a;user:u;"),
        (["u", answer()], "user:u;assistant:[No message.];"),
        (["u", answer(), "v"], "user:u;assistant:[No message.];user:v;"),
        (
            ["u", calling("1"), result("1"), "v"],
            "user:u;assistant:(f1 {});tool:r1;assistant:[No message.];user:v;",
        ),
    ],
)
def test_turns_are_made_to_alternate_only_for_a_template_that_insists(turns, expected):
    assert built(STRICT, *turns) == (expected, {"turn_order"})
    assert built(ANYTHING, *turns)[1] == set()


def test_a_result_with_no_call_is_told_by_the_user_where_the_template_refuses_it():
    assert built("wants a call before a result", "u", answer("a"), result("1")) == (
        "user:u;assistant:a;user:[Result of a tool call:]\nr1;",
        {"tool_results"},
    )


@pytest.mark.parametrize("template", [NO_TOOLS, "ignores tool use"])
def test_tool_use_is_put_in_words_for_a_template_that_knows_none(template):
    assert built(template, "u", calling("1", arguments='{"a":1}'), result("1")) == (
        'user:u;assistant:[Called the tool f1 with {"a": 1}];user:[Result of a tool call:]\nr1;',
        {"tool_turns"},
    )


def test_a_refusal_that_no_probe_foresaw_still_ends_in_a_prompt():
    text, repairs = built("counts results as turns", "u", calling("1", "2"), result("1"), result("2"))
    assert text.index("r1") < text.index("r2") and "tool_turns" in repairs


IDS = st.sampled_from(["1", "2", None])
ROUNDS = st.lists(IDS, min_size=1, max_size=3).map(lambda ids: [calling(*ids), *map(result, ids)])
STRAYS = st.one_of(st.just(Message("user", ["u"])), st.just(answer("a")), IDS.map(result), IDS.map(calling))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(ROUNDS | STRAYS.map(lambda turn: [turn]), max_size=5), st.booleans())
def test_a_history_that_is_taken_for_sound_needs_no_repair(runs, is_strict):
    history, repairs = [turn for run in runs for turn in run], set()
    needs = TemplateNeeds(refuses_unanswered_calls=is_strict, refuses_stray_results=is_strict)
    if paired(history, needs, repairs) is history:
        # A result before any call is out of order, and has the whole history looked at closely.
        closely = paired([result("stray"), *history], needs, repairs)
        assert (closely[1:], repairs) == (history, {"tool_results"} if is_strict else set())
