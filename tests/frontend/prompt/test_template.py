"""Prompts equal transformers' `apply_chat_template`."""

import pytest
from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tests.frontend.prompt.small_models import (
    CHATML,
    FAMILIES,
    SPECIAL_TOKENS,
    builder_of,
    card_of,
    chat,
    definition,
)
from tests.support.hub import download_model
from tokenbus_frontend.prompt.builder import PromptBuilder
from tokenbus_frontend.request import Message
from tokenbus_frontend.request.errors import ApiError


def each(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


TEMPLATES = {
    "chatml": CHATML,
    "tojson": "{{ messages | tojson }}{{ {'z': '<s>', 'a': 'é'} | tojson(indent=2, sort_keys=True) }}"
    "{{ messages | tojson(ensure_ascii=True, separators=(',', ':')) }}",
    "raise_exception": each("{{ raise_exception('no') if m.role == 'tool' else m['content'] + eos_token }}"),
    "strftime_now": "{{ strftime_now('%Y') }}" + CHATML,
    "loop_controls": each(
        "{% if loop.last %}{% continue %}{% endif %}{{ loop.index }}{{ m.content }}"
        "{% for letter in m.role %}{{ letter }}{% break %}{% endfor %}"
    ),
    "generation": "{% set x = 1 %}"
    + each("{% generation %}\n {% set x = 2 %}{{ m.content }}</s>{% endgeneration %}{{ x }}"),
    "trimming": "{{ bos_token }}\n  {% for m in messages %}\n"
    " [INST] {{ m.content | trim }} </s>\n  {% endfor %}\n",
    "nothing_given": "{{ tools is none }}{{ documents is none }}{{ pad_token is defined }}" + CHATML,
    "composed_from_role": each("{{ '<|' + m.role + '|>\n' + m.content + '<|end|>' }}"),
    "composed_by_format": each("{{ '<|{}|>'.format('end') }}{{ m.content }}{{ '<|im_%s|>' % 'end' }}"),
    "macro_and_namespace": "{% macro turn(m) %}<|user|>{{ m.get('content') }}{% endmacro %}"
    "{% set ns = namespace(text=bos_token) %}"
    + each("{% set ns.text = ns.text + turn(m) %}{{ m.missing }}{{ ns.missing }}{{ m.keys() | list }}")
    + "{{ ns.text }}",
    "inspects_its_tokens": "{% set t = bos_token + 'hi' + eos_token %}{{ t | length }}{{ t[1:] }}{{ t[0] }}"
    "{{ t[:-4] }}{{ t.startswith('<s>') }}{{ 'i</s>' in t }}{{ eos_token == '</s>' }}"
    "{{ t.split('h') | last }}"
    "{{ eos_token in ['</s>'] }}{{ t.replace(eos_token, '') }}{{ bos_token is eq '<s>' }}" + CHATML,
}
MESSAGES = [
    {"role": "system", "content": "Be brief & <b>kind</b>."},
    {"role": "user", "content": " hi 鱻🦩 x = [1,  2,   3]\n"},
    {"role": "assistant", "content": "<tool_call> hi "},
]


def conversation(**options):
    return chat(*(Message(turn["role"], [turn["content"]]) for turn in MESSAGES), **options)


def assert_equal_to_transformers(prompt, reference, **options):
    assert prompt.text == reference.apply_chat_template(MESSAGES, tokenize=False, **options)
    assert prompt.token_ids == reference.apply_chat_template(MESSAGES, return_dict=False, **options)


def reference_for(template, family="byte_level"):
    backend = Tokenizer.from_str(definition(family))
    return PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template, **SPECIAL_TOKENS)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", TEMPLATES)
def test_prompt_equals_transformers(name, family):
    reference = reference_for(TEMPLATES[name], family)
    for trust in (False, True):
        prompt = builder_of(TEMPLATES[name], family, trust).build(conversation())
        assert_equal_to_transformers(prompt, reference, add_generation_prompt=True)


@pytest.mark.parametrize("name", ["chatml", "trimming", "generation"])
def test_continued_message_equals_transformers(name):
    prompt = builder_of(TEMPLATES[name]).build(conversation(continue_final_message=True))
    assert_equal_to_transformers(prompt, reference_for(TEMPLATES[name]), continue_final_message=True)


def test_template_kwargs_are_variables():
    template = CHATML + "{{ '<think>' if enable_thinking }}{{ documents[0].title if documents }}"
    kwargs = {"enable_thinking": True, "documents": [{"title": "Moon"}]}
    prompt = builder_of(template).build(conversation(add_generation_prompt=False, template_kwargs=kwargs))
    assert prompt.text.endswith("<|im_end|>\n<think>Moon")
    assert_equal_to_transformers(prompt, reference_for(template), **kwargs)


def test_real_model_prompt_equals_transformers():
    reference = AutoTokenizer.from_pretrained(download_model())
    card = card_of(reference.chat_template, tokenizer=reference.backend_tokenizer.to_str())
    prompt = PromptBuilder(card).build(conversation())
    assert_equal_to_transformers(prompt, reference, add_generation_prompt=True)


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{{ raise_exception('End with ' + eos_token) }}", "End with </s>"),
        ("{{ messages[0].content + 1 }}", "concatenate"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ messages[0].update(a=1) }}", "unsafe"),
        ("{{ messages[0].__class__.__name__ }}", "unsafe"),
        ("{{ '{0.__class__.__name__}'.format(messages) }}", "unsafe"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{% if %}", "does not compile"),
        ("{{ 1 | no_such_filter }}", "does not compile"),
        (None, "has no chat template"),
    ],
)
def test_failing_template_is_a_400_and_completions_still_work(template, reason):
    with pytest.raises(ApiError, match=reason) as caught:
        builder_of(template).build(chat("hi"))
    assert (caught.value.status, caught.value.field) == (400, "messages")
    assert builder_of(template).build("hi").token_ids


def test_message_that_the_template_drops_cannot_be_continued():
    with pytest.raises(ApiError, match="drops the final message"):
        builder_of("{{ messages[0].content }}").build(conversation(continue_final_message=True))


def test_chat_without_tools_uses_the_default_of_named_templates():
    card = card_of(chat_templates={"tool_use": "tools", "default": "plain", "rag": "{% if %}"})
    assert PromptBuilder(card).build(chat("hi")).text == "plain"
