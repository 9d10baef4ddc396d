"""vLLM's own parser, in a child process because importing vLLM changes the environment."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.vllm

SCRIPT = """
import json, sys
from tokenbus_protocol.errors import StartupError
from tokenbus_worker.engines.vllm.arguments import engine_arguments
from tokenbus_worker.settings import WorkerSettings

def parse(line):
    try:
        found = engine_arguments(WorkerSettings(model=".", engine_args=tuple(line.split())))
    except StartupError as error:
        return str(error)
    return [found.dtype, found.max_model_len, found.enforce_eager, found.kv_cache_memory_bytes]

print(json.dumps([parse(line) for line in sys.argv[1:]]))
"""


def test_the_operators_options_are_kept_and_bad_ones_are_named():
    lines = [
        "--dtype float16 --max-model-len 1K --no-enforce-eager --gpu-memory-utilization 0.3",
        "--no-such-option 1",
        "--tensor-parallel-size many",
    ]
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, *lines], text=True)
    kept, unknown, malformed = json.loads(output.splitlines()[-1])
    assert kept == ["float16", 1024, False, None]
    assert "--no-such-option" in unknown
    assert "--tensor-parallel-size" in malformed
