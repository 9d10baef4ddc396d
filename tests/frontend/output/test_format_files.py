"""The operator's choice of formats, from the worker's options to the frontend's reading."""

import json

import pytest

from tokenbus_protocol.errors import StartupError
from tokenbus_worker.card import operator_templates
from tokenbus_worker.model_files.response_format import read_response_format
from tokenbus_worker.settings import WorkerSettings

SOURCE = {"fields": {"tool_calls": {"open": "<é>", "close": "</é>", "content": "json"}}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_an_editor_saved_it(tmp_path, encoding):
    path = tmp_path / "format.json"
    path.write_text(json.dumps(SOURCE, indent=1, ensure_ascii=False), encoding=encoding, newline="\r\n")
    assert read_response_format(str(path), "tool-call") == SOURCE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON.*line 1"),
        ('{"fields": {"content": {"open": "\\ud83e"}}}', "not valid JSON.*surrogates"),
        ("[]", "must be a JSON object"),
        ('{"fields": {}}', "no `tool_calls` field"),
        ('{"fields": {"tool_calls": {"open_pattern": "(", "content": "json"}}}', "not a valid pattern"),
        ('{"fields": {"tool_calls": {"open": "a", "content": "kv-lines"}}}', "'json' or 'xml-inline'"),
        ('{"fields": {"tool_calls": {"write": {"begin": "<a>"}}}}', "must have {name}"),
        ('{"fields": {"tool_calls": {"write": {"begin": "{name}", "codec": "tags"}}}}', "tags need"),
        ('{"fields": {"tool_calls": {"write": {"begin": "{name}", "seperator": ""}}}}', "unknown field"),
        ('{"fields": {"tool_calls": {"open": "a", "tokenbus": {"wirte": 1}}}}', "unknown field `wirte`"),
        (
            '{"fields": {"tool_calls": {"write": {"begin": "<a>{name}"}, "tokenbus": 1}}}',
            "`tokenbus`: Expected",
        ),
    ],
)
def test_a_bad_file_stops_start_up_with_the_cause(tmp_path, text, cause):
    path = tmp_path / "format.json"
    path.write_text(text)
    with pytest.raises(StartupError, match=f"--tool-call-parser .*{cause}"):
        operator_templates(WorkerSettings(tool_call_parser=str(path)))


@pytest.mark.parametrize(
    ("option", "known"), [("tool_call_parser", ".*hermes, kimi_k2"), ("reasoning_parser", ".*deepseek_r1")]
)
def test_an_unknown_name_stops_start_up_and_lists_the_known_ones(option, known):
    with pytest.raises(StartupError, match=f"nope is neither a file nor one of {known}"):
        operator_templates(WorkerSettings(**{option: "nope"}))
