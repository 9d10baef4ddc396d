"""Where images land in a prompt, under each kind of chat template."""

import pytest

from tests.frontend.prompt.small_models import CHATML, FAMILIES, card_of, chat, specials_in
from tokenbus_frontend.prompt.builder import PromptBuilder
from tokenbus_frontend.request import Message
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.job import Media

CAT, DOG = Media("image", b"cat", "first"), Media("image", b"dog", "second")
MARK = "<|tool|>"


def template(image=MARK, roles="['user', 'tool']"):
    return (
        "{% for m in messages %}<|im_start|>{% if m.content is string %}{{ m.content }}{% else %}"
        "{% for part in m.content %}{% if part.type == 'text' %}{{ part.text }}"
        f"{{% elif m.role in {roles} %}}{image}{{% endif %}}"
        "{% endfor %}{% endif %}{% endfor %}"
    )


def build(source, *turns, placeholder="<|end|>", family="byte_level", trust=False, **options):
    card = card_of(
        source, family, abilities=["generate", "images"], max_images=2, image_placeholder=placeholder
    )
    return PromptBuilder(card, trust_special_tokens=trust).build(chat(*turns, **options))


# In that family a special token is one only after a space.
@pytest.mark.parametrize("family", [each for each in FAMILIES if each != "normalized"])
def test_each_image_comes_just_before_what_the_template_wrote_for_it(family):
    turn = Message("user", ["a", "b\n", CAT, DOG, "c"])
    prompt = build(template(f"[INST]{MARK}"), turn, family=family)
    assert prompt.text == f"<|im_start|>a\nb\n[INST]{MARK}[INST]{MARK}c"
    before, cat, between, dog, after = prompt.segments
    assert (cat, dog, before + between + after) == (CAT, DOG, prompt.token_ids)
    assert between[0] == after[0] and between[0] not in before


def test_template_of_plain_strings_gets_the_engine_s_placeholder():
    prompt = build(CHATML, Message("user", [CAT, "hi"]), placeholder=MARK)
    assert prompt.text.startswith(f"<|im_start|>user\n{MARK}\nhi<|im_end|>")
    assert specials_in(prompt).count(MARK) == 1


def test_image_in_a_role_that_the_template_overlooks_is_still_shown():
    prompt = build(template(roles="['user']"), Message("system", ["rule", CAT]), Message("user", [DOG]))
    assert prompt.text == f"<|im_start|>rule\n{MARK}<|im_start|>{MARK}"
    assert prompt.segments[1::2] == [CAT, DOG]


@pytest.mark.parametrize("source", [template(), CHATML])
def test_placeholder_spelled_in_text_neither_adds_nor_shifts_an_image(source):
    prompt = build(source, Message("user", [f"{MARK} hi", CAT, MARK]), placeholder=MARK)
    assert specials_in(prompt).count(MARK) == 1
    assert len(prompt.segments[0]) > 5


@pytest.mark.parametrize(("placeholder", "trust"), [(MARK, True), ("<picture>", False)])
def test_spelled_placeholder_that_would_take_effect_is_refused(placeholder, trust):
    options = {"placeholder": placeholder, "trust": trust}
    assert CAT in build(template(placeholder), Message("user", ["hi", CAT]), **options).segments
    with pytest.raises(ApiError, match="has 1 images, but its prompt has 2"):
        build(template(placeholder), Message("user", [placeholder, CAT]), **options)


def test_image_that_the_template_drops_or_has_no_place_for_is_refused():
    last_turn_only = template().replace("in messages", "in messages[-1:]")
    with pytest.raises(ApiError, match="leaves out the images"):
        build(last_turn_only, Message("user", [CAT]), Message("user", [DOG]))
    with pytest.raises(ApiError, match=r"`first` .* no place for images"):
        build(CHATML, Message("user", [CAT]), placeholder="")


def test_message_that_ends_in_an_image_can_be_continued():
    prompt = build(template() + "end", Message("user", ["hi", CAT]), continue_final_message=True)
    assert prompt.text == f"<|im_start|>hi{MARK}"
