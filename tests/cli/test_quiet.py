"""A script plays the worker, with lines in the shapes that vLLM and tokenbus write."""

import subprocess
import sys

import pytest

from tokenbus.up import quiet
from tokenbus.up.quiet import QuietOutput

OWN = "2026-01-02 03:04:05,678 INFO tokenbus_worker.service: Worker 1a is serving m\n"
OWN_ERROR = (
    "2026-01-02 03:04:05,678 ERROR [cmpl-1] tokenbus_worker.engines.reporting: A job failed\n"
    "Traceback (most recent call last):\n  File 'a.py'\nKeyError: 1\n"
)
NOISE = (
    "(EngineCore pid=7) INFO 01-02 03:04:05 [worker_base.py:1] Injected tokenbus_worker.Extension\n"
    "2026-01-02 03:04:05,678 WARNING vllm.triton_utils: Disabling Triton.\n"
    "Loading safetensors checkpoint shards: 100% Completed\n"
)
CRASH = (
    "(Worker_TP0 pid=8) ERROR 01-02 03:04:05 [executor.py:1]     raise OutOfMemoryError(\n"
    "(Worker_TP0 pid=8) ERROR 01-02 03:04:05 [executor.py:1] torch.OutOfMemoryError: CUDA out of memory\n"
    "(EngineCore pid=7) ERROR 01-02 03:04:05 [core.py:1] Exception: WorkerProc initialization failed\n"
    "tokenbus worker: vLLM could not start: RuntimeError: See root cause above\n"
)
STALL = "2026-01-02 03:04:05,678 ERROR tokenbus_worker.service: The engine failed (it made no progress)\n"


def output_of(text):
    script = "import sys; sys.stdout.buffer.write(b'\\xff\\n' + sys.argv[1].encode())"
    with subprocess.Popen([sys.executable, "-c", script, text], stdout=subprocess.PIPE) as worker:
        output = QuietOutput(worker.stdout)
        worker.wait()
        output.finish()
    return output


def test_only_the_workers_own_log_is_shown_with_its_tracebacks(capsys):
    output_of(NOISE + OWN + "a library's print\n" + OWN_ERROR + NOISE)
    assert capsys.readouterr().err == OWN + OWN_ERROR


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (CRASH, "torch.OutOfMemoryError: CUDA out of memory"),
        ("tokenbus worker: No such model\n", "No such model"),
        (OWN_ERROR + STALL + NOISE, "The engine failed (it made no progress)"),
        ("", None),
    ],
)
def test_a_failure_reveals_everything_and_names_the_first_error(capsys, ending, cause):
    assert output_of(NOISE + OWN + ending).reveal() == cause
    assert capsys.readouterr().err.endswith(NOISE + OWN + ending)


def test_an_old_error_is_not_given_as_the_cause(monkeypatch):
    monkeypatch.setattr(quiet, "_RECENT_SECONDS", 0)
    assert output_of(CRASH).reveal() is None
