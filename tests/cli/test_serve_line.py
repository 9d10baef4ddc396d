"""Lines and config files that were written for `vllm serve`."""

import re
import shlex
from pathlib import Path

import pytest

from tokenbus.command_line import arguments_for, parse_command_line
from tokenbus.main import main
from tokenbus.option import options_of
from tokenbus.serve_flags import FUTILE, REFUSED
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.errors import StartupError
from tokenbus_worker.settings import WorkerSettings

CONFIG = """\
# Production
model: org/base
served_model_name: [1.10, café]
port: 9000
api-key: 0123
tensor-parallel-size: 2
enable-prefix-caching: false
enable-auto-tool-choice: true
allowed-origins: ["https://a.example"]
revision:
speculative-config:
  method: ngram
default-chat-template-kwargs: {enable_thinking: false}
"""


def parse(line, **environment):
    return parse_command_line(shlex.split(line), environment)


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "serve.yaml"
    path.write_text(CONFIG)
    return path


@pytest.mark.parametrize("command", ["up", "worker"])
def test_a_line_is_shared_out_between_the_card_and_the_engine(command):
    line = parse(
        f"{command} --enable-auto-tool-choice org/model -tp 4 --tool_call_parser hermes --hf-token t "
        "--chat-template-content-format=string --tokenizer-mode mistral --disable-uvicorn-access-log "
        """--default-chat-template-kwargs '{"a": 1, "b": 2}' --default_chat_template_kwargs.b=true """
        "--default-chat-template-kwargs.effort_level high -cc.mode=3 --log-level DEBUG --seed -1 "
        "--tool-strict-level function --response-role assistant --no-allow-credentials --shutdown-timeout 7"
    )
    assert line.worker_settings() == WorkerSettings(
        model="org/model",
        tool_call_parser="hermes",
        hf_token="t",
        chat_template_content_format="string",
        tokenizer_mode="mistral",
        default_chat_template_kwargs={"a": 1, "b": True, "effort_level": "high"},
        log_level="debug",
        tool_strict_level="function",
        drain_seconds=7,
        engine_args=("-tp", "4", "-cc.mode=3", "--seed", "-1"),
    )


def test_the_servers_flags_reach_the_frontend_under_our_names():
    line = parse(
        """up m --allowed-origins '["https://a.example", "https://b.example"]' -asc 2 --api-key a b """
        """--allowed-media-domains x.example --sse-keep-alive-interval=9 --allowed-methods '["*"]' """
        "--disable-log-deltas"
    )
    assert line.engine_args == ()
    assert line.frontend_settings() == FrontendSettings(
        cors_origin=("https://a.example", "https://b.example"),
        processes=2,
        api_key=("a", "b"),
        allowed_media_hosts=("x.example",),
        keep_alive_seconds=9,
        enable_log_deltas=False,
    )


def test_a_list_of_names_ends_at_the_next_flag_of_any_kind():
    line = parse("""up --served-model-name a '--hf-overrides={"b": 1}' --enable-auto-tool-choice m""")
    assert line.worker_settings() == WorkerSettings(
        model="m", served_model_name=("a",), engine_args=('--hf-overrides={"b": 1}',)
    )


def test_a_worker_has_its_probes_and_metrics_on_the_lines_port():
    settings = parse("worker m --host 127.0.0.2 --port 8123").worker_settings()
    assert settings == WorkerSettings(model="m", admin_host="127.0.0.2", admin_port=8123)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("up m --ssl_keyfile k.pem", "--ssl_keyfile is not supported: .* proxy"),
        ("up m --no-enable-auto-tool-choice", "always works as with --enable-auto-tool-choice"),
        ("up m --disable-auto-tool-choice", "always works as with --enable-auto-tool-choice"),
        ("up m --response-role bot", "--response-role bot is not supported: it is always assistant"),
        ("worker m --api-key secret", "give --api-key to `tokenbus frontend`"),
        ("worker m --allowed-origins '[\"*\"]'", "--allowed-origins .* give --cors-origin to"),
        ("up m --config", "--config needs a value"),
        ("worker m --headless --engine sim", "--headless needs vLLM"),
        ("up m --headless --workers 2", "--workers must be 1"),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused_with_the_reason(line, message, capsys):
    assert main(shlex.split(line)) == 1
    assert re.search(message, capsys.readouterr().err)


def test_a_plugins_parser_gives_way_to_detection_and_the_log_says_so(caplog):
    line = parse("up m --reasoning-parser-plugin own.py --reasoning-parser own --tool-call-parser hermes")
    assert line.worker_settings() == WorkerSettings(model="m", tool_call_parser="hermes")
    assert "own.py is not run" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_config_file_sets_the_frontend_the_card_and_the_engine(config, encoding, newline):
    config.write_text(CONFIG, encoding, newline=newline)
    line = parse(f"up --config {config}")
    assert line.frontend_settings() == FrontendSettings(
        port=9000, api_key=("0123",), cors_origin=("https://a.example",)
    )
    assert line.worker_settings() == WorkerSettings(
        model="org/base",
        served_model_name=("1.10", "café"),
        default_chat_template_kwargs={"enable_thinking": False},
        engine_args=(
            "--tensor-parallel-size=2",
            "--no-enable-prefix-caching",
            '--speculative-config={"method": "ngram"}',
        ),
    )


@pytest.mark.parametrize("is_in_variable", [False, True])
def test_the_line_beats_its_config_file_for_card_and_engine_alike(config, is_in_variable):
    own, option = "up org/tuned --served-model-name tuned -tp 4", f"--config={config}"
    line = parse(own, TOKENBUS_ENGINE_ARGS=option) if is_in_variable else parse(f"{own} {option}")
    settings = line.worker_settings()
    assert (settings.model, settings.served_model_name) == ("org/tuned", ("tuned",))
    assert settings.engine_args[-2:] == ("-tp", "4")
    assert "org/base" not in str(settings.engine_args) and "--config" not in str(settings.engine_args)
    assert parse_command_line(arguments_for(settings), {}).worker_settings() == settings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "must have a `flag: value`"),
        (b"port:9000", "must have a `flag: value`"),
        (b"port: 1\napi-key: hush: hush", "line 2 is not valid YAML"),
        (b"model: caf\xe9 x", "save it as UTF-8"),
        (b"config: other.yaml", "another config file"),
        (b"#" * 2**21, "larger than 1 MiB"),
    ],
    ids=range(7),
)
def test_a_bad_config_file_is_refused_with_its_name_and_the_cause(tmp_path, content, message):
    path = tmp_path / "bad.yaml"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(StartupError, match=f"bad.yaml.*{message}") as refusal:
        parse(f"up m --config {path}")
    assert "hush" not in str(refusal.value)


def test_vllms_key_variable_counts_unless_other_keys_are_given():
    assert parse("up m", VLLM_API_KEY="v").frontend_settings().api_key == ("v",)
    assert parse("frontend --api-key a", VLLM_API_KEY="v").frontend_settings().api_key == ("a",)
    assert parse("frontend --api-keys k.toml", VLLM_API_KEY="v").frontend_settings().api_key == ()


def test_a_key_is_never_split_into_shorter_ones_on_its_way_to_a_child():
    (option,) = (each for each in options_of(FrontendSettings) if each.name == "api_key")
    assert option.value({}, {option.variable: option.variable_text(("a", "b"))}) == ("a", "b")
    for key in ("a,b", " "):
        with pytest.raises(StartupError, match="--api-key"):
            option.variable_text((key,))


def test_the_manual_lists_every_refused_flag():
    manual = (Path(__file__).parents[2] / "docs/vllm-serve.md").read_text()
    assert [flag for flag in REFUSED if flag.startswith("--") and f"`{flag}`" not in manual] == []


@pytest.mark.parametrize("flag", FUTILE)
def test_an_engine_option_that_can_have_no_effect_says_so_and_still_starts(flag, caplog):
    assert parse(f"worker --model m {flag} x").worker_settings().engine_args == (flag, "x")
    assert f"{flag} has no effect: {FUTILE[flag]}" in caplog.text
