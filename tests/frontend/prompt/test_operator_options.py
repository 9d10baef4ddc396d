import pytest

from tests.frontend.prompt.small_models import card_of, chat, specials_in
from tokenbus_frontend.prompt.builder import PromptBuilder
from tokenbus_frontend.request import Message
from tokenbus_protocol.job import Media

VARIABLES = "{{ enable_thinking }} {{ reasoning_effort }} {{ persona }}"
EITHER_CONTENT = (
    "{% for m in messages %}{% if m.content is string %}({{ m.content }}){% else %}"
    "{% for part in m.content %}[{{ part.text or '<|tool|>' }}]{% endfor %}{% endif %}{% endfor %}"
)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "False low cat"),
        ({"template_kwargs": {"persona": "dog"}}, "False low dog"),
        ({"template_kwargs": {"persona": None, "enable_thinking": "auto"}}, "False low cat"),
        ({"template_kwargs": {"enable_thinking": True}}, "True low cat"),
        ({"template_kwargs": {"thinking": True}}, "True low cat"),
        ({"thinking": True}, "True low cat"),
        ({"thinking": True, "template_kwargs": {"enable_thinking": None}}, "True low cat"),
        ({"reasoning_effort": "high"}, "True high cat"),
    ],
)
def test_default_variables_fill_only_what_the_request_leaves_open(options, expected):
    defaults = {"enable_thinking": False, "reasoning_effort": "low", "persona": "cat"}
    builder = PromptBuilder(card_of(VARIABLES, default_template_kwargs=defaults))
    assert builder.build(chat("hi", **options)).text == expected


def test_the_operator_may_spell_a_special_token_in_a_variable_and_a_client_may_not():
    builder = PromptBuilder(card_of(VARIABLES, default_template_kwargs={"persona": "<|end|>"}))
    assert specials_in(builder.build(chat("hi"))) == ["<|end|>"]
    assert specials_in(builder.build(chat("hi", template_kwargs={"persona": "<|end|>"}))) == []


@pytest.mark.parametrize(
    ("content_format", "expected"),
    [("auto", "(be)(hi)(42)"), ("string", "(be)(hi)(42)"), ("openai", "[be][hi](42)")],
)
def test_the_content_format_decides_between_strings_and_parts(content_format, expected):
    builder = PromptBuilder(card_of(EITHER_CONTENT, content_format=content_format))
    assert builder.build(chat(Message("system", ["be"]), "hi", Message("tool", ["42"]))).text == expected


@pytest.mark.parametrize(
    ("content_format", "expected"), [("auto", "[<|tool|>][hi]"), ("string", "(<|tool|>\nhi)")]
)
def test_string_content_has_its_images_as_placeholders(content_format, expected):
    card = card_of(EITHER_CONTENT, content_format=content_format, abilities=["images"], max_images=1)
    assert PromptBuilder(card).build(chat(Message("user", [Media("image", b""), "hi"]))).text == expected
