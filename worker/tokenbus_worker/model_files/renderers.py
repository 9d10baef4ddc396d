"""Chat templates for the models whose prompts vLLM builds in Python, chosen as vLLM chooses."""

import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

from tokenbus_worker.model_files.folder import read_json

DEEPSEEK_MODES = ("deepseek_v32", "deepseek_v4")
_MODE_OF_ARCHITECTURE = {
    "DeepseekV32ForCausalLM": "deepseek_v32",
    "DeepseekV4ForCausalLM": "deepseek_v4",
    "DeepseekV4ForConditionalGeneration": "deepseek_v4",
    "DeepseekV41ForCausalLM": "deepseek_v41",
    "InklingForCausalLM": "inkling",
    "InklingForConditionalGeneration": "inkling",
    "KimiK3ForConditionalGeneration": "kimi_k3",
    "MoonshotKimiaForCausalLM": "kimi_audio",
}
_INCLUDE = re.compile(r'\{% include "(\w+)" %\}\n')


def resolve_mode(folder: Path, mode: str) -> str:
    """What vLLM makes of `--tokenizer-mode` for this model."""
    mode = mode.lower()
    if mode != "auto":
        return "hf" if mode == "slow" else mode
    for architecture in read_json(folder / "config.json").get("architectures") or []:
        if architecture in _MODE_OF_ARCHITECTURE:
            return _MODE_OF_ARCHITECTURE[architecture]
    # vLLM looks for Mistral's own weights. They may not be here yet, but their params.json is.
    is_mistrals = (folder / "params.json").exists() or any(folder.glob("consolidated*.safetensors"))
    return "mistral" if is_mistrals and (folder / "tekken.json").exists() else "hf"


def shipped_template(name: str, **constants: Any) -> str:
    """In one piece, since a frontend gets only this text."""
    source = (files(__package__) / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
    settings = "".join(f"{{% set {key} = {json.dumps(value)} %}}\n" for key, value in constants.items())
    return settings + _INCLUDE.sub(lambda match: shipped_template(match[1]), source)
