import pytest
from transformers.utils.chat_parsing import ResponseParser

from tests.frontend.output.harness import HEADER, Script, logprob_bytes, raw_prompt, script_for, texts
from tests.support.tokenizers import CHAT_TEMPLATE, EOS, KINDS, MARKERS, small_card
from tokenbus_frontend.output.decoder import OutputDecoder
from tokenbus_protocol.formats.template import built_in_sources

BLOCK = ("<think>", "\n", "ab", "\n", "</think>", "\n\n", "hello", "\n", EOS)
CHANNELS = {
    "start_anchor": "<|start|>assistant",
    "fields": {
        "thinking": {"open_pattern": r"<\|channel\|>analysis<\|message\|>", "close": "<|end|>"},
        "content": {"open": "<|channel|>final<|message|>", "close": ["<|end|>", "<|return|>"]},
    },
}
PATTERNS = {
    "start_anchor_pattern": r"<\|im_start\|>assistant\s*",
    "fields": {"thinking": {"open_pattern": r"<t+>\s*", "close_pattern": r"\s*</t>+"}, "content": {}},
}


@pytest.fixture(params=[(kind, markers) for kind in KINDS for markers in MARKERS], ids="-".join)
def script(request):
    return script_for(*request.param, "qwen3")


def test_reasoning_is_split_off_and_counted_with_its_markers(script):
    answer, choice = script.say(*BLOCK)
    assert (answer.reasoning, answer.text) == ("ab", "hello\n")
    assert logprob_bytes(answer) == [b"hello", b"\n"]
    assert choice.reasoning_tokens == len(script.ids(*BLOCK[:5]))


def test_a_template_that_ends_in_think_opens_the_block(script):
    answer, choice = script.say(*BLOCK[1:], prompt=HEADER + "<think>\n")
    assert (answer.reasoning, answer.text) == ("ab", "hello\n")
    assert choice.reasoning_tokens == len(script.ids(*BLOCK[1:5]))


def test_reasoning_cut_by_max_tokens_is_all_reasoning(script):
    answer, choice = script.say(*" a b cd", prompt=HEADER + "<think>", job={"max_tokens": 6})
    assert (answer.reasoning, answer.text, answer.finish.reason) == ("a b c", "", "length")
    assert choice.reasoning_tokens == 6


def test_reasoning_streams_token_by_token(script):
    answer, _ = script.say("<think>", "hello", " world", "\n\n", "ab", "</think>", "aba")
    assert texts(answer) == ["hello", " world", "\n\n", "ab", "aba"]


def test_stop_strings_do_not_apply_to_reasoning(script):
    answer, _ = script.say("<think>", "a.b", "</think>", "c.d", stop=[".", "think"])
    assert (answer.reasoning, answer.text) == ("a.b", "c")


@pytest.mark.parametrize(("skip", "text"), [(True, "bc"), (False, "<s>b</think>c")])
def test_special_markers_split_whether_or_not_special_tokens_are_skipped(skip, text):
    pieces = ("<think>", "a", "</think>", "<s>", "b", "</think>", "c")
    answer, _ = script_for(markers="special", parser="qwen3").say(*pieces, skip_special_tokens=skip)
    assert (answer.reasoning, answer.text) == ("a", text)


def test_a_raw_completion_is_never_split():
    answer, choice = script_for(parser="qwen3").say(*BLOCK, prompt=raw_prompt(text="<think>"))
    assert (answer.text, choice.reasoning_tokens) == ("".join(BLOCK[:-1]), 0)


@pytest.mark.parametrize("output", ["\n hello", "a <think>b</think>", "a</think>b", "<thin", "\n"])
def test_unmarked_output_is_answer_with_all_its_whitespace(output):
    answer, choice = script_for(parser="deepseek_r1").say(output)
    assert (answer.text, choice.reasoning_tokens) == (output, 0)


@pytest.mark.parametrize(
    ("prompt", "prefill", "reasoning", "text"),
    [
        (HEADER.replace("Hi", "<think>"), None, "", " a</think>b"),
        ("User: <think>\nAssistant:", None, "", " a</think>b"),
        ("User: Hi\nAssistant: <think>\n", None, "a", "b"),
        (HEADER + "<think>\n\n</think>\n\n", None, "", " a</think>b"),
        (HEADER + "<think>\nOkay,", None, " a", "b"),
        (HEADER + "<think>so", "<think>so", " a", "b"),
        (HEADER + "<think>\n" + "so" * 500, "so" * 500, " a", "b"),
        (HEADER + "<think>x</think>so", "<think>x</think>so", "", " a</think>b"),
        (HEADER + "<think>\nx\n</think>\n\nso", "<think>x</think>so", "", " a</think>b"),
        (HEADER + "<think>\n\n</think>\n\n<think>so", "<think>so", " a", "b"),
        (HEADER + "The tag <think>", "The tag <think>", "", " a</think>b"),
        (HEADER.replace("Hi", "<think>") + "so", "so", "", " a</think>b"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_the_first_region_is_judged_from_the_last_turn_alone(prompt, prefill, reasoning, text):
    answer, _ = script_for(parser="qwen3").say(" a</think>b", prompt=prompt, prefill=prefill)
    assert (answer.reasoning, answer.text) == (reasoning, text)


@pytest.mark.parametrize(
    ("card", "splits"),
    [
        (small_card(), False),
        (small_card(markers="added"), True),
        (small_card(chat_templates={"default": CHAT_TEMPLATE + "<think>"}), True),
        (small_card(markers="added", response_template=PATTERNS), False),
        (small_card(response_template=PATTERNS, reasoning_parser="qwen3"), True),
    ],
)
def test_the_format_is_the_named_one_then_the_models_then_the_detected_one(card, splits):
    assert Script(card).say(*BLOCK)[0].reasoning == ("ab" if splits else "")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"reasoning_parser": "nope"}, "unknown reasoning parser 'nope'; choose from .*deepseek_r1"),
        ({"response_template": {"fields": {"thinking": {"open": ""}}}}, "`open` must be"),
        ({"response_template": {"fields": {"thinking": {"open_pattern": "("}}}}, "not a valid pattern"),
        ({"response_template": {}}, "`fields` must be"),
        ({"tokenizer": "{}"}, "the tokenizer is not"),
    ],
)
def test_an_unusable_card_is_refused_with_the_reason(fields, reason):
    with pytest.raises(ValueError, match=reason):
        OutputDecoder(small_card(**fields))


def _oracle_cases():
    for template in built_in_sources().values():
        marks = template["fields"].get("thinking")
        if marks is None or "open" in template["fields"]["content"] or "start_anchor" not in template:
            continue
        fields = {"thinking": marks, "content": {}}
        yield (
            {"start_anchor": template["start_anchor"], "fields": fields},
            f"{marks['open']}\n1 < 2\n\nso\n{marks['close']}\n\nIt is.",
        )
    yield PATTERNS, "<ttt> a < b \n</t>>> c"
    yield (
        CHANNELS,
        "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b<|end|>",
    )


@pytest.mark.parametrize(("template", "output"), list(_oracle_cases()))
def test_regions_equal_those_of_transformers_parser(template, output):
    oracle = ResponseParser(template, prefix="")
    oracle.feed(output)
    message, _ = oracle.finalize()
    answer, _ = Script(small_card(response_template=template)).say(output)
    assert (answer.reasoning, answer.text) == (message["thinking"], message["content"])
