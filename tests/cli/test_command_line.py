import re
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pytest

from tokenbus.command_line import COMMANDS, arguments_for, parse_command_line
from tokenbus.main import main
from tokenbus.option import options_of
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.process.options import StartupError, option
from tokenbus_worker.settings import WorkerSettings


def frontend(line="", **environment):
    return parse_command_line(["frontend", *line.split()], environment).settings(FrontendSettings)


def worker(line, **environment):
    return parse_command_line(line.split(), environment).worker_settings()


def test_no_arguments_give_the_declared_defaults():
    assert frontend() == FrontendSettings()


def test_each_kind_of_field_is_parsed_to_its_type():
    assert frontend(
        "--port 9 --wait-seconds 1.5 --request-template t.json --log-level debug --max-log-len 0 "
        "--enable-log-outputs --no-enable-log-deltas --expect-model a b --expect-model c"
    ) == FrontendSettings(
        port=9,
        wait_seconds=1.5,
        request_template=Path("t.json"),
        log_level="debug",
        max_log_len=0,
        enable_log_outputs=True,
        enable_log_deltas=False,
        expect_model=("a", "b", "c"),
    )


def test_a_new_field_needs_only_its_declaration():
    @dataclass
    class Settings:
        retry_delays: tuple[float, ...] = option((), "help", minimum=0)

    (described,) = options_of(Settings)
    assert described.flag == "--retry-delays"
    assert described.value({}, {"TOKENBUS_RETRY_DELAYS": "1, 2.5"}) == (1.0, 2.5)


def test_a_flag_beats_a_variable_which_beats_the_default():
    variables = {"TOKENBUS_PORT": "7", "TOKENBUS_ENABLE_LOG_OUTPUTS": "Yes", "TOKENBUS_EXPECT_MODEL": "a,b"}
    assert frontend(**variables) == FrontendSettings(port=7, enable_log_outputs=True, expect_model=("a", "b"))
    flags = "--port 8000 --no-enable-log-outputs --expect-model c"
    assert frontend(flags, **variables) == FrontendSettings(expect_model=("c",))


def test_empty_variables_and_kubernetes_service_links_are_ignored():
    link = "tcp://127.0.0.1:80"
    assert frontend(TOKENBUS_PORT=link, TOKENBUS_ADMIN_PORT=link, TOKENBUS_HOST="") == FrontendSettings()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("port", "eighty", "a whole number"),
        ("port", "-1", "at least 0"),
        ("port", "65536", "at most 65535"),
        ("wait_seconds", "nan", "a finite number"),
        ("log_level", "loud", "one of debug, info"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, text, expected, capsys):
    with pytest.raises(StartupError, match=f"TOKENBUS_{name.upper()}: expected {expected}"):
        frontend(**{f"TOKENBUS_{name.upper()}": text})
    flag = "--" + name.replace("_", "-")
    with pytest.raises(SystemExit):
        frontend(f"{flag}={text}")
    assert f"{flag}: expected {expected}" in capsys.readouterr().err


def test_a_frontend_refuses_unknown_and_abbreviated_flags(capsys):
    with pytest.raises(SystemExit):
        frontend("--por 1")
    assert "unrecognized arguments: --por 1" in capsys.readouterr().err


@pytest.mark.parametrize("start", ["worker --model m", "up m", "up --workers 2 m"])
def test_unknown_worker_arguments_reach_the_engine_in_order(start):
    settings = worker(
        f"{start} -tp 2 --drain-seconds 3 --enforce-eager --model-impl=auto --served_model_name x"
    )
    engine_args = ("-tp", "2", "--enforce-eager", "--model-impl=auto")
    assert settings == WorkerSettings(
        model="m", drain_seconds=3, served_model_name=("x",), engine_args=engine_args
    )


def test_the_value_of_an_engine_option_is_never_taken_for_the_model():
    settings = worker("up --dtype half", TOKENBUS_MODEL="m", TOKENBUS_ENGINE_ARGS="--x 'a b'")
    assert (settings.model, settings.engine_args) == ("m", ("--x", "a b", "--dtype", "half"))


def test_settings_survive_the_trip_to_a_child_process():
    sent = WorkerSettings(
        model="a b", served_model_name=("-x", "y"), sim_vary=True, admin_port=0, engine_args=("-tp", "2")
    )
    assert parse_command_line(arguments_for(sent), {}).worker_settings() == sent
    sent = FrontendSettings(enable_log_deltas=False, request_template=Path("t.json"))
    assert parse_command_line(arguments_for(sent), {}).settings(FrontendSettings) == sent


def test_a_startup_error_is_one_line_and_a_failure(capsys, monkeypatch):
    monkeypatch.setenv("TOKENBUS_ENABLE_LOG_DELTAS", "maybe")
    assert main(["frontend"]) == 1
    expected = "tokenbus frontend: TOKENBUS_ENABLE_LOG_DELTAS: expected true or false, got 'maybe'\n"
    assert capsys.readouterr().err == expected


def test_a_worker_needs_a_model():
    with pytest.raises(StartupError, match="--model"):
        worker("worker")


def test_the_module_runs_as_the_command():
    printed = subprocess.check_output([sys.executable, "-m", "tokenbus", "--version"], text=True)
    assert printed == f"tokenbus {version('tokenbus')}\n"


def test_the_command_loads_no_part_before_it_is_chosen():
    script = "import sys, tokenbus.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    parts = {name for name in loaded if name.startswith(("tokenbus_worker.", "tokenbus_frontend."))}
    assert {name.partition(".")[2] for name in parts} == {"settings", "aliases"}


def test_every_option_has_a_row_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/options.md").read_text()
    documented = set(re.findall(r"^\| `(--[a-z0-9-]+)", manual, re.MULTILINE))
    classes = {kind for _, kinds in COMMANDS.values() for kind in kinds}
    assert documented == {each.flag for kind in classes for each in options_of(kind)}
