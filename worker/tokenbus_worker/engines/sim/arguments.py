"""The few of vLLM's options that the simulator also takes."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from tokenbus_protocol.errors import StartupError

_MULTIPLES = {"k": 1000, "K": 1024, "m": 1000**2, "M": 1024**2}


@dataclass
class SimArguments:
    max_model_len: int | None = None
    max_num_seqs: int = 1024
    generation_config: str = "auto"
    override_generation_config: dict[str, Any] = field(default_factory=dict)
    hf_overrides: dict[str, Any] = field(default_factory=dict)
    enable_lora: bool = False
    max_loras: int = 1
    max_cpu_loras: int | None = None
    max_lora_rank: int = 16


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise StartupError(
            f"{message} (of vLLM's options, the simulator takes --max-model-len, --max-num-seqs, "
            "--generation-config, --override-generation-config, --hf-overrides, --enable-lora, --max-loras, "
            "--max-cpu-loras and --max-lora-rank)"
        )


def count(text: str) -> int:
    value = int(float(text[:-1]) * _MULTIPLES[text[-1]]) if text[-1:] in _MULTIPLES else int(text)
    if value < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return value


def json_object(text: str) -> dict[str, Any]:
    value = json.loads(text)
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("must be a JSON object")
    return value


def parse_arguments(arguments: Sequence[str]) -> SimArguments:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--max-model-len", "--max_model_len", type=count)
    parser.add_argument("--max-num-seqs", "--max_num_seqs", type=count)
    parser.add_argument("--generation-config", "--generation_config")
    parser.add_argument("--override-generation-config", "--override_generation_config", type=json_object)
    parser.add_argument("--hf-overrides", "--hf_overrides", type=json_object)
    parser.add_argument("--enable-lora", "--enable_lora", action="store_true")
    for name in ("max_loras", "max_cpu_loras", "max_lora_rank"):
        parser.add_argument(f"--{name.replace('_', '-')}", f"--{name}", type=count)
    return parser.parse_args(arguments, SimArguments())
