from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.frontend.prompt.small_models import CHATML, builder_of, chat, specials_in
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import Message
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.job import Media


@pytest.mark.parametrize(
    ("template", "add_special_tokens", "count"),
    [("<s>hi", None, 1), ("<s>hi", True, 1), ("<s>hi", False, 1), ("hi", True, 1), ("hi", None, 0)],
)
def test_tokenizer_and_template_that_both_add_bos_give_one(template, add_special_tokens, count):
    prompt = builder_of(template).build(chat("hi"), add_special_tokens=add_special_tokens)
    assert specials_in(prompt) == ["<s>"] * count


def test_raw_text_is_encoded_as_written():
    prompt = builder_of().build("hi<|im_end|>")
    assert (specials_in(prompt), prompt.text, prompt.is_chat) == (
        ["<s>", "<|im_end|>"],
        "hi<|im_end|>",
        False,
    )
    assert builder_of().build("hi<|im_end|>", add_special_tokens=False).token_ids == prompt.token_ids[1:]


def test_token_ids_of_the_whole_model_vocabulary_pass():
    assert builder_of().build([0, 511]) == Prompt([0, 511], None, False)


@pytest.mark.parametrize("source", ["", [], chat()])
def test_empty_prompt_has_no_ids(source):
    assert builder_of().build(source).token_ids == []


@pytest.mark.parametrize(
    ("source", "field", "reason"),
    [
        ([1, 512], "prompt", "token id 512"),
        ([-1, 1], "prompt", "token id -1"),
        ("a\ud800", "prompt", "surrogate"),
        (chat("a\udc00"), "messages", "surrogate"),
        (chat("hi", template_kwargs={"extra": "\ud800"}), "chat_template_kwargs", "surrogate"),
        (chat("hi", template_kwargs={"messages": []}), "chat_template_kwargs", "`messages`"),
        (chat("hi", template_kwargs={"bos_token": ""}), "chat_template_kwargs", "`bos_token`"),
        (chat("hi", template_kwargs={"raise_exception": 1}), "chat_template_kwargs", "`raise_exception`"),
        (chat(Message("user", [Media("image", b"")])), "messages", "image"),
    ],
)
def test_bad_input_is_a_400_that_names_the_field(source, field, reason):
    with pytest.raises(ApiError, match=reason) as caught:
        builder_of(CHATML + "{{ extra }}").build(source)
    assert (caught.value.status, caught.value.field) == (400, field)


def test_threads_get_the_prompts_that_one_thread_gets():
    texts = [f"hi {index} {'<|im_end|>' * (index % 2)}" * (index * 5) for index in range(40)]
    sources = [source for text in texts for source in (text, chat(text))]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(builder_of().build, sources)) == list(map(builder_of().build, sources))
