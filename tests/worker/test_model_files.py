import json
import subprocess
import sys

import pytest
import tiktoken
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from tokenizers import Tokenizer

from tests.support import foreign_tokenizers as foreign
from tokenbus_protocol.errors import StartupError
from tokenbus_worker.model_files.chat_template import read_chat_template, read_chat_templates
from tokenbus_worker.model_files.tokenizer import read_tokenizer

TEXT = "There were 12345 international 汉字 meetings,\n\n  weren't there? 🦩"
TEMPLATE = 'é "{{ messages[0].content }}"\n'


def test_a_tekken_file_alone_gives_mistrals_ids_with_a_bos(tmp_path):
    files = read_tokenizer(foreign.write_mistral(tmp_path))
    original = Tekkenizer.from_file(tmp_path / "tekken.json")
    assert Tokenizer.from_str(files.serialized).encode(TEXT).ids == original.encode(TEXT, bos=True, eos=False)
    assert files.eos_token_ids == [original.eos_id]


@pytest.mark.parametrize("is_trusted", [False, True])
def test_a_tiktoken_model_keeps_its_ids_and_its_code_runs_only_if_trusted(tmp_path, is_trusted):
    files = read_tokenizer(foreign.write_tiktoken(tmp_path), is_trusted)
    original = tiktoken.Encoding(
        "original",
        pat_str="|".join(foreign.TIKTOKEN_PATTERN),
        mergeable_ranks=foreign.tiktoken_ranks(),
        special_tokens={text: id for id, text in foreign.TIKTOKEN_MARKERS.items()},
    )
    converted, text = Tokenizer.from_str(files.serialized), f"<|turn|><think>{TEXT}[EOS]"
    ids = converted.encode(text).ids
    assert ids == original.encode(text, allowed_special="all")
    assert converted.decode(ids) == f"<think>{TEXT}"
    assert files.special_tokens == {"bos_token": "[BOS]", "eos_token": "[EOS]"}
    assert files.eos_token_ids == [foreign.WORDS + 1]
    assert "<|turn|>" in files.chat_templates["default"]
    assert (tmp_path / "ran").exists() is is_trusted


def test_a_conversion_that_differs_from_the_models_code_stops_start_up(tmp_path):
    with pytest.raises(StartupError, match=r"differs from own_code\.Own on the text .Hello"):
        read_tokenizer(foreign.write_tiktoken(tmp_path, "text.lower()"), trust_remote_code=True)


def test_a_pattern_that_the_two_regex_engines_read_differently_stops_start_up(tmp_path):
    tekken = json.loads((foreign.write_mistral(tmp_path) / "tekken.json").read_text())
    # Possessive to tiktoken, but a repeat to tokenizers.
    tekken["config"]["pattern"] = r"\p{L}{1,2}+|[\s\S]"
    with pytest.raises(StartupError, match=r"differs from tekken\.json"):
        read_tokenizer(foreign.write_json(tmp_path, "tekken.json", tekken))


def test_a_tiktoken_model_whose_pattern_cannot_be_read_is_refused(tmp_path):
    (foreign.write_tiktoken(tmp_path) / "own_code.py").write_text("pat_str = compute()")
    with pytest.raises(StartupError, match="does not spell out `pat_str`"):
        read_tokenizer(tmp_path)


@pytest.mark.parametrize("write", [foreign.write_mistral, foreign.write_tiktoken])
def test_converting_needs_no_torch(tmp_path, write):
    child = [sys.executable, "-m", read_tokenizer.__module__, write(tmp_path), "auto"]
    assert b"vocabulary_digest" in subprocess.run(child, capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", ["chat_template.json", "renamed.txt"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_wrapped_in_json_is_unwrapped(tmp_path, name, encoding):
    wrapped = json.dumps({"eos_token": "</s>", "chat_template": TEMPLATE}, indent=2, ensure_ascii=False)
    (tmp_path / name).write_text(wrapped, encoding, newline="\r\n")
    assert read_chat_template(tmp_path / name) == TEMPLATE


def test_a_json_file_gives_all_its_named_templates(tmp_path):
    named = [{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}]
    foreign.write_json(tmp_path, "config.json", {"chat_template": named})
    assert read_chat_templates(tmp_path / "config.json") == {"default": "a", "tool_use": "b"}


def test_a_jinja_template_that_writes_json_stays_as_it_is(tmp_path):
    (path := tmp_path / "chat.jinja").write_text('{"turn": "{{ messages[0].content }}"}')
    assert read_chat_template(path) == path.read_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"chat_template": "a",}', "not valid JSON.*line 1"),
        ('{"template": "a"}', "missing required field `chat_template`"),
        ('{"chat_template": null}', "got `null`"),
        ('{"chat_template": ""}', "is empty"),
        ('{"chat_template": "a\\n{% if %}"}', "line 2 of the template"),
    ],
)
def test_a_bad_json_template_stops_start_up_with_the_cause(tmp_path, content, cause):
    (tmp_path / "chat.json").write_text(content)
    with pytest.raises(StartupError, match=cause):
        read_chat_template(tmp_path / "chat.json")
