"""For the same line, the engine is configured as under `vllm serve`."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.hub import download_model
from tokenbus.command_line import parse_command_line
from tokenbus_protocol.errors import StartupError

pytestmark = pytest.mark.vllm

JUSTIFIED = {
    "instance_id": "it is new each time",
    "model_config.served_model_name": "the card holds the names",
    "model_config.logits_processors": "one more, which replays an interrupted answer",
    "parallel_config.worker_extension_cls": "it repairs the V1 model runner",
    "kv_events_config": "frontends route by what is cached",
    "structured_outputs_config.reasoning_parser": "a frontend's grammar covers the reasoning too",
    "reasoning_config": "it follows from that parser",
}
OF_THE_MACHINE = ("instance_id", "kv_events_config", "parallel_config.node_rank")
# On a CPU a worker has other defaults for these four, so the lines state them.
STATED = "--dtype float32 --max-model-len 1K --enforce-eager --gpu-memory-utilization 0.3"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    config = folder / "serve.yaml"
    config.write_text(
        "max_num_seqs: 7\nseed: 3\ndisable-log-stats: false\nenable-prefix-caching: false\nport: 9000\n"
        "override-generation-config: {temperature: 0.5}\n"
    )
    plain = f"{download_model()} {STATED}"
    nodes = f"{plain} -tp 3 --nnodes 3 --master-addr 127.0.0.1"
    lines = [
        nodes,
        f"{nodes} --node-rank 1 --headless",
        plain,
        f"{plain} --served-model-name a b --enable-auto-tool-choice --tool-call-parser hermes --api-key k "
        "--reasoning-parser granite --tokenizer-mode hf --block_size 32 "
        "--structured-outputs-config.backend xgrammar",
        f"{plain} --config {config} --seed 4",
    ]
    script = Path(__file__).with_name("beside_vllm_serve.py")
    output = subprocess.check_output(
        [sys.executable, "-P", script, *lines], text=True, env=os.environ | {"TMPDIR": str(folder)}
    )
    return json.loads(output.splitlines()[-1])


def apart_from(differences, expected):
    return {key: pair for key, pair in differences.items() if not key.startswith(tuple(expected))}


def test_the_configuration_equals_that_of_vllm_serve_but_for_a_short_list(report):
    assert [apart_from(each, JUSTIFIED) for each in report["lines"]] == [{}] * 3
    assert "Forcer" in report["lines"][0]["model_config.logits_processors"][0]


def test_a_follower_has_its_leaders_configuration(report):
    assert report["follower"]["parallel_config.node_rank"] == ["0", "1"]
    assert apart_from(report["follower"], OF_THE_MACHINE) == {}


def test_no_flag_of_vllms_server_is_left_to_the_engine(report):
    assert "--api-key" in report["server_flags"]
    for flag in report["server_flags"]:
        with contextlib.suppress(StartupError, SystemExit):
            assert flag not in parse_command_line(["up", "m", flag], {}).engine_args
