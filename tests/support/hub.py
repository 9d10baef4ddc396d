"""The model that tests run, downloaded once so that child processes need no network."""

import functools
from pathlib import Path

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_SUFFIXES = (".json", ".jinja", ".txt", ".model", ".safetensors")
MODEL_FILES = [f"*{suffix}" for suffix in MODEL_SUFFIXES]


@functools.cache
def download_model(name=SMOL):
    """Return the folder that holds the model."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import hf_hub_download, list_repo_files, try_to_load_from_cache

    cached = [try_to_load_from_cache(name, file) for file in ("tokenizer.json", "model.safetensors")]
    if all(isinstance(path, str) for path in cached):
        return Path(cached[0]).parent
    # File by file, since a mirror of the hub may list a model's files by branch only. The weights come last.
    wanted = [file for file in list_repo_files(name) if "/" not in file and file.endswith(MODEL_SUFFIXES)]
    paths = [hf_hub_download(name, file) for file in sorted(wanted, key=lambda file: "safetensors" in file)]
    return Path(paths[-1]).parent
