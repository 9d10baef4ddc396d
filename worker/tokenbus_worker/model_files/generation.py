"""Interprets generation_config.json."""

from collections.abc import Mapping
from typing import Any

from tokenbus_protocol.errors import StartupError

# Hugging Face's spelling, then OpenAI's.
_SAMPLING_FIELDS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "min_p": "min_p",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "repetition_penalty": "repetition_penalty",
    "max_new_tokens": "max_tokens",
}


def sampling_defaults(config: Mapping[str, Any]) -> dict[str, float | int]:
    defaults: dict[str, float | int] = {}
    for key, field in _SAMPLING_FIELDS.items():
        value = config.get(key)
        if value is None:
            continue
        whole = field in ("top_k", "max_tokens")
        if type(value) not in (int, float) or (whole and value % 1):
            kind = "a whole number" if whole else "a number"
            raise StartupError(f"In the generation config, {key} must be {kind}, not {value!r}")
        defaults[field] = int(value) if whole else value
    return defaults


def eos_token_ids(config: Mapping[str, Any]) -> list[int]:
    ids = config.get("eos_token_id")
    return [token for token in (ids if isinstance(ids, list) else [ids]) if isinstance(token, int)]
