import json
import logging

import pytest

from tests.support.families import FAMILIES, tokenizer_for
from tests.support.tokenizers import CHAT_TEMPLATE, EOS
from tokenbus.main import main


@pytest.fixture
def model(tmp_path):
    """A folder with no weights."""
    import transformers  # noqa: F401  # With it loaded, the tokenizer is read in this process.

    (tmp_path / "tokenizer.json").write_text(tokenizer_for("python", "added").to_str())
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": EOS}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    return tmp_path


def test_it_shows_what_was_found_and_proved_with_samples(model, capsys, caplog):
    (model / "chat_template.jinja").write_text(FAMILIES["python"].template)
    with caplog.at_level(logging.INFO, "tokenbus_worker"):
        assert (
            main(["check", str(model), "--tensor-parallel-size", "8", "--tool-call-parser", "apertus"]) == 0
        )
    printed = capsys.readouterr().out
    assert "an answer ends with '<|im_end|>'" in printed
    assert "Reasoning:   '<mull>' to '</mull>' (derived from the chat template; proved)" in printed
    assert "Tool calls:  derived from the chat template; proved" in printed
    assert "Is it raining in Oslo?<|im_end|>" in printed and '"name": "get_weather"' in printed
    assert "    <|run|>[" in printed
    # What a worker logs.
    assert "--tool-call-parser apertus is not in the catalogue, so the format is detected" in caplog.text
    assert "Tool calls: derived from the chat template; proved." in caplog.text


def test_it_says_when_no_format_fits(model, capsys):
    (model / "own.jinja").write_text(CHAT_TEMPLATE)
    assert main(["check", str(model), "--chat-template", str(model / "own.jinja")]) == 0
    assert "no format fits, so requests with tools are refused" in capsys.readouterr().out


def test_a_template_that_cannot_chat_fails_with_its_reason(model, capsys):
    (model / "chat_template.jinja").write_text("{{ raise_exception('only on Sundays') }}")
    assert main(["check", str(model)]) == 1
    assert "only on Sundays" in capsys.readouterr().err
