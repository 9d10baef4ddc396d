import json
import logging
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.support import tool_model
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.formats import catalog
from tokenbus_worker.engines.load import make_engine
from tokenbus_worker.model_files import template_path
from tokenbus_worker.model_files.chat_template import read_chat_template
from tokenbus_worker.model_files.tokenizer import read_tokenizer
from tokenbus_worker.model_files.weights import weights_digest
from tokenbus_worker.settings import WorkerSettings


def write_model(folder, words=("the", "of"), files=None, **tokenizer_config):
    folder.mkdir(exist_ok=True)
    vocabulary = {word: index for index, word in enumerate(["<unk>", "</s>", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=9, pad_token="<unk>")
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>", **tokenizer_config}
    for name, content in {"tokenizer_config.json": config, **(files or {})}.items():
        (folder / name).write_text(json.dumps(content))
    return folder


async def card_of(folder, *engine_args, **options):
    # Once transformers is loaded here, the simulator has no need of a child process for each card.
    import transformers  # noqa: F401

    engine = make_engine(WorkerSettings(model=str(folder), engine="sim", engine_args=engine_args, **options))
    card = await engine.start()
    await engine.stop()
    return card


async def test_tokenizer_files_alone_make_a_card_that_neither_truncates_nor_pads(tmp_path):
    card = await card_of(write_model(tmp_path))
    assert Tokenizer.from_str(card.tokenizer).encode("the of the").ids == [2, 3, 2]
    assert (card.names, card.eos_token_ids, card.vocab_size) == ([str(tmp_path)], [1], 4)
    assert (card.special_tokens["eos_token"], card.chat_templates) == ("</s>", {})


async def test_a_template_named_relative_to_vllms_image_is_found_there(tmp_path, monkeypatch):
    image, given = tmp_path / "image", Path("examples/own.jinja")
    monkeypatch.setattr(template_path, "IMAGE_FOLDER", image)
    with pytest.raises(StartupError, match="wheel has no examples/"):
        await card_of(write_model(tmp_path), chat_template=given)
    (image / "examples").mkdir(parents=True)
    (image / given).write_text("{{ messages }}")
    assert (await card_of(tmp_path, chat_template=given)).chat_templates == {"default": "{{ messages }}"}
    with pytest.raises(StartupError, match="takes a file, not the template itself"):
        await card_of(tmp_path, chat_template=Path("{{ messages }}"))


async def test_the_hub_token_is_in_force_before_anything_is_fetched(monkeypatch):
    from huggingface_hub import get_token

    monkeypatch.setenv("HF_TOKEN", "old")
    make_engine(WorkerSettings(model="org/gated", engine="sim", hf_token="given"))
    assert get_token() == "given"


@pytest.mark.parametrize("lowers", [True, False])
async def test_a_sentence_transformers_config_sets_the_casing_and_the_context(tmp_path, lowers):
    files = {
        "config.json": {"max_position_embeddings": 99},
        "sentence_bert_config.json": {"do_lower_case": lowers, "max_seq_length": 40},
    }
    card = await card_of(write_model(tmp_path, files=files))
    assert (Tokenizer.from_str(card.tokenizer).encode("The OF").ids == [2, 3]) is lowers
    assert card.max_model_len == 40


async def test_the_card_carries_what_the_files_and_options_say(tmp_path):
    files = {
        "config.json": {"text_config": {"vocab_size": 64, "max_position_embeddings": 99}},
        "generation_config.json": {"eos_token_id": [3, 1]},
    }
    templates = [{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}]
    write_model(tmp_path, files=files, chat_template=templates, response_template={"fields": {}})
    card = await card_of(tmp_path, reasoning_parser="qwen3", tool_call_parser="hermes")
    assert (card.vocab_size, card.max_model_len, card.eos_token_ids) == (64, 99, [1, 3])
    assert card.chat_templates == {"default": "a", "tool_use": "b"}
    assert card.response_template == {"fields": {}}
    assert (card.reasoning_parser, card.tool_call_parser) == ("qwen3", "hermes")


def test_a_processors_template_comes_before_the_tokenizers(tmp_path):
    write_model(tmp_path, files={"chat_template.json": {"chat_template": "images"}}, chat_template="text")
    assert read_tokenizer(tmp_path).chat_templates == {"default": "images"}


async def test_generation_defaults_are_logged_and_can_be_changed_or_turned_off(tmp_path, caplog):
    write_model(tmp_path, files={"generation_config.json": {"top_k": 1, "max_new_tokens": 9, "top_p": None}})
    with caplog.at_level(logging.INFO):
        assert (await card_of(tmp_path)).generation_defaults == {"top_k": 1, "max_tokens": 9}
    assert "'top_k': 1" in caplog.text
    assert (await card_of(tmp_path, "--generation-config", "vllm")).generation_defaults == {}
    changed = await card_of(tmp_path, "--override-generation-config", '{"top_k": 5}')
    assert changed.generation_defaults == {"top_k": 5, "max_tokens": 9}
    with pytest.raises(StartupError, match="top_k must be a whole number"):
        await card_of(tmp_path, "--override-generation-config", '{"top_k": "many"}')


async def test_lineage_follows_the_vocabulary_and_not_names_templates_or_options(tmp_path):
    first = await card_of(write_model(tmp_path / "first"))
    (tmp_path / "own.jinja").write_text("own")
    options = {"served_model_name": ("a", "b"), "chat_template": tmp_path / "own.jinja"}
    second = await card_of(write_model(tmp_path / "second"), "--max-model-len", "1K", **options)
    other = await card_of(write_model(tmp_path / "other", words=("of", "the")))
    assert (second.names, second.max_model_len, second.chat_templates) == (
        ["a", "b"],
        1024,
        {"default": "own"},
    )
    assert first.lineage == second.lineage != other.lineage


def test_a_copy_of_the_weights_has_their_digest_and_a_fine_tune_does_not(tmp_path):
    original = bytes(8_000_000)
    tuned = original[:5_000_000] + b"\1" * 20_000 + original[5_020_000:]
    digests = []
    for index, content in enumerate([original, original, tuned]):
        (folder := tmp_path / str(index)).mkdir()
        (folder / "model.safetensors").write_bytes(content)
        digests.append(weights_digest(folder))
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_saved_by_a_windows_editor_loads(tmp_path, encoding):
    source = "é\n{% for m in messages %}{% generation %}x{% endgeneration %}{% break %}{% endfor %}"
    (path := tmp_path / "chat.jinja").write_bytes(source.replace("\n", "\r\n").encode(encoding))
    assert read_chat_template(path) == source


@pytest.mark.parametrize(
    ("content", "cause"), [(b"ok\n{% if %}", "line 2"), (b"\xe9", "UTF-8"), (b"", "empty"), (None, "No such")]
)
def test_a_bad_template_stops_start_up_with_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "chat.jinja").write_bytes(content)
    with pytest.raises(StartupError, match=cause):
        read_chat_template(tmp_path / "chat.jinja")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer_config.json", {"tokenizer_class": "ByT5Tokenizer"}, "no fast tokenizer"),
        ("config.json", {"model_type": "gpt2"}, "Cannot load a tokenizer"),
    ],
)
def test_a_model_without_a_fast_tokenizer_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_text(json.dumps(content))
    with pytest.raises(StartupError, match=cause):
        read_tokenizer(tmp_path)


def test_a_mistral_model_is_read_from_its_tokenizer_json_and_not_its_tekken_json(tmp_path):
    files = {"config.json": {"model_type": "mistral3"}, "tekken.json": {}}
    assert read_tokenizer(write_model(tmp_path, files=files, chat_template="own")).chat_templates


@pytest.mark.parametrize("parsers", [{}, {"reasoning_parser": "qwen3", "tool_call_parser": "hermes"}])
async def test_a_frontend_reads_a_format_that_its_catalogue_lacks(tmp_path, monkeypatch, parsers):
    card = await card_of(write_model(tmp_path, chat_template=tool_model.TEMPLATE), **parsers)
    monkeypatch.delattr(catalog, "choose_format")
    template = catalog.response_template_of(card, set())
    assert template.reasoning_opening.literals == ("<think>",)
    assert template.calls[0].opening.literals == ("<tool_call>",)


async def test_calls_in_a_later_releases_codec_cost_only_the_tools(tmp_path):
    card = await card_of(write_model(tmp_path, chat_template=tool_model.TEMPLATE))
    card.response_format["fields"]["tool_calls"] = {"open": "<call>", "content": "morse"}
    template = catalog.response_template_of(card, set())
    assert (template.reasoning_opening.literals, template.calls) == (("<think>",), ())
