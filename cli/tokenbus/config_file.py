"""Reads the YAML file of `--config`, as `vllm serve` takes it: a key for each flag."""

import json
from pathlib import Path
from typing import Any

import yaml

from tokenbus_protocol.errors import StartupError

_MOST_BYTES = 2**20


def config_arguments(path: str) -> list[str]:
    """The command line that says the same."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise ValueError("is larger than 1 MiB")
        values = yaml.safe_load(content)
        if not isinstance(values, dict):
            raise ValueError("must have a `flag: value` on each line, such as `tensor-parallel-size: 2`")
        # As typed: YAML reads the name 1.10 as 1.1, and the key 0123 as 83.
        typed = yaml.load(content, yaml.BaseLoader)
        return [
            argument
            for key, value in values.items()
            for argument in _arguments(str(key).lstrip("-"), value, typed.get(key, value))
        ]
    except OSError as error:
        raise StartupError(f"--config {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # Its own message quotes the line, which may hold a key.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise StartupError(f"--config {path}{line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise StartupError(f"--config {path} is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise StartupError(f"--config {path} {error}") from None


def _arguments(key: str, value: Any, typed: Any) -> list[str]:
    if key == "config":
        raise ValueError("cannot name another config file")
    if value is None or value == []:
        return []
    if isinstance(value, bool):
        return [f"--{key}" if value else f"--no-{key}"]
    if isinstance(value, list):
        return [f"--{key}", *map(_text, value, typed)]
    return [f"--{key}={_text(value, typed)}"]


def _text(value: Any, typed: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, dict | list) else str(typed)
