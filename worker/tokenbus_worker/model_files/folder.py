"""Finds a model's folder and reads its JSON files."""

import json
import os
from pathlib import Path
from typing import Any

from tokenbus_protocol.errors import StartupError

_ALL_BUT_WEIGHTS = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken", "*.py"]


def use_hub_token(token: str) -> None:
    """By its variable, which every library and child process reads, and no logged configuration shows."""
    if token:
        os.environ["HF_TOKEN"] = token


def find_folder(model: str, revision: str | None = None, cache: str | None = None) -> Path:
    """The folder itself, or the Hugging Face snapshot. Downloads what is missing, but never weights."""
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, "tokenizer.json", revision=revision, cache_dir=cache)
        if isinstance(cached, str) and Path(cached).with_name("tokenizer_config.json").exists():
            return Path(cached).parent
        return Path(
            snapshot_download(model, revision=revision, cache_dir=cache, allow_patterns=_ALL_BUT_WEIGHTS)
        )
    except Exception as error:  # The hub's errors, and its HTTP client's, share no base class.
        raise StartupError(f"{model} is neither a folder nor a model that can be fetched: {error}") from error


def fetch_folder(path: str, patterns: list[str]) -> Path:
    """The folder itself, or these files of a Hugging Face repository as it is now."""
    if Path(path).is_dir():
        return Path(path)
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(path, allow_patterns=patterns))
    except Exception as error:
        raise StartupError(f"{path} is neither a folder of the worker's nor on the hub: {error}") from error


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise StartupError(f"Cannot read {path}: {error}") from error
    if not isinstance(content, dict):
        raise StartupError(f"{path} must hold a JSON object")
    return content
