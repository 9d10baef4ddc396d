"""A model's earlier turn comes back to it as it wrote it, whatever its template's habits."""

import pytest

from tests.frontend.prompt.small_models import builder_of, chat
from tokenbus_frontend.request import Message, ToolCall


def template(call="{{ c.function.name }}", assistant="{{ m.content }}", calls="m.tool_calls"):
    return (
        "{% for m in messages %}{% if m.role == 'assistant' %}<"
        + assistant
        + ("{% for c in " + calls + " %}(" + call + "){% endfor %}>")
        + "{% elif m.role == 'tool' %}[{{ m.tool_call_id }}={{ m.content }}]"
        "{% else %}{{ m.content }}{% endif %}{% endfor %}"
    )


def calling(*names, **fields):
    return Message("assistant", tool_calls=[ToolCall(f"id_{name}", name, "{}") for name in names], **fields)


def result(name):
    return Message("tool", [name.upper()], tool_call_id=f"id_{name}")


def text_of(source, *turns, **options):
    return builder_of(source).build(chat("hi", *turns, **options)).text.removeprefix("hi")


TWO_ROUNDS = [calling("a", "b"), result("b"), result("a"), calling("c"), result("c")]
NAMED = "<(functions.a:0)(functions.b:1)>[functions.b:1=B][functions.a:0=A]"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("{{ c.id }}", NAMED + "<(functions.c:2)>[functions.c:2=C]"),
        ("functions.{{ c.function.name }}:{{ loop.index0 }}", NAMED + "<(functions.c:0)>[functions.c:0=C]"),
        ("{{ c.function.name }} {{ c.id }}", "<(a id_a)(b id_b)>[id_b=B][id_a=A]<(c id_c)>[id_c=C]"),
    ],
)
def test_ids_carry_the_tools_name_exactly_where_the_template_relies_on_it(call, expected):
    assert text_of(template(call), *TWO_ROUNDS) == expected


@pytest.mark.parametrize(
    "source",
    [
        template(calls="(m.tool_calls or [])[:1]"),
        template(assistant="{{ raise_exception('one only') if m.tool_calls | length > 1 else m.content }}"),
    ],
    ids=["drops", "refuses"],
)
def test_a_template_for_one_call_a_turn_gets_each_call_before_its_result(source):
    assert text_of(source, *TWO_ROUNDS) == "<(a)>[id_a=A]<(b)>[id_b=B]<(c)>[id_c=C]"


PARTS = (
    "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
    "{{ p.text if p.type == 'text' else '~' + p.thinking + '~' }}{% endfor %}{% endif %}"
)


@pytest.mark.parametrize(
    ("assistant", "expected"),
    [
        (PARTS, "<~hm~(a)>[id_a=A]<~so~yes>"),
        ("{{ m.reasoning_content }}|" + PARTS, "<hm|(a)>[id_a=A]<so|yes>"),
        ("{{ m.content }}", "<(a)>[id_a=A]<yes>"),
        ("{{ m.content if m.content is string else m.content | tojson }}", "<(a)>[id_a=A]<yes>"),
    ],
)
def test_reasoning_is_a_content_part_only_for_a_template_that_reads_it_no_other_way(assistant, expected):
    turns = [calling("a", reasoning="hm"), result("a"), Message("assistant", ["yes"], "so")]
    assert text_of(template(assistant=assistant), *turns) == expected


@pytest.mark.parametrize("said", ["", "ye"])
def test_a_turn_whose_reasoning_is_a_part_can_be_continued(said):
    last = Message("assistant", [said], "so")
    assert text_of(template(assistant=PARTS), last, continue_final_message=True) == f"<~so~{said}"


def test_reasoning_and_words_before_a_call_are_joined_for_a_template_that_takes_only_one():
    either = "{{ raise_exception('not both') if m.content and m.thinking else m.content or m.thinking }}"
    turns = [calling("a", reasoning="hm", parts=["wait"]), result("a"), calling("b", reasoning="so")]
    assert text_of(template(assistant=either), *turns) == "<hm\n\nwait(a)>[id_a=A]<so(b)>"
