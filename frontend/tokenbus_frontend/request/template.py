"""The operator's defaults for what a request leaves out."""

import difflib
import json
from pathlib import Path
from typing import Any, Self

import msgspec

from tokenbus_frontend.request import GenerationRequest, Sampling
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.validation import validate_sampling
from tokenbus_protocol.errors import StartupError

_KEYS = ("model", "max_completion_tokens", *Sampling.__struct_fields__)


class RequestTemplate:
    """Works on the parsed request, so it serves every dialect."""

    def __init__(self, model: str | None = None, sampling: Sampling | None = None) -> None:
        self.model = model
        self.sampling = sampling or Sampling()
        values = msgspec.structs.asdict(self.sampling)
        self._defaults = [(field, value) for field, value in values.items() if value is not None]

    @classmethod
    def load(cls, path: Path | None) -> Self:
        if path is None:
            return cls()
        try:
            values = _read(path)
            return cls(_model(values.pop("model", None)), _sampling(values))
        except ValueError as error:
            raise StartupError(f"Request template {path}: {error}") from None

    def apply(self, request: GenerationRequest) -> None:
        if request.model is None or not request.model.strip():
            request.model = self.model
        for field, value in self._defaults:
            if getattr(request.sampling, field) is None:
                setattr(request.sampling, field, value)


def _read(path: Path) -> dict[str, Any]:
    try:
        # Given bytes, the standard parser detects UTF-16 and byte order marks, which Windows editors write.
        values = json.loads(path.read_bytes(), object_pairs_hook=_without_duplicates)
        msgspec.json.encode(values)  # It lets lone surrogates through, which nothing later can encode.
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ValueError("is not valid UTF-8 or UTF-16 text; save it as UTF-8") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"is not valid JSON: {error}") from None
    if not isinstance(values, dict):
        raise ValueError('must be a JSON object, such as {"model": "smol", "temperature": 0.7}')
    for key in values:
        if key not in _KEYS:
            close = difflib.get_close_matches(key.lower(), _KEYS, n=1)
            hint = f"did you mean `{close[0]}`?" if close else f"the keys are {', '.join(_KEYS)}"
            raise ValueError(f"`{key}` is not a known key; {hint}")
    return {key: value for key, value in values.items() if value is not None}


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"`{key}` is given twice")
        values[key] = value
    return values


def _model(name: object) -> str | None:
    if name is None or (isinstance(name, str) and name.strip()):
        return name
    raise ValueError(f"`model` must be a model's name, got {json.dumps(name)}")


def _sampling(values: dict[str, Any]) -> Sampling:
    limit_key = "max_completion_tokens" if "max_completion_tokens" in values else "max_tokens"
    if values.get("max_tokens", values.get(limit_key)) != values.get(limit_key):
        raise ValueError("`max_tokens` and `max_completion_tokens` are the same setting, but differ")
    sampling = Sampling()
    for key, value in values.items():
        field = "max_tokens" if key == limit_key else key
        setattr(sampling, field, _typed(key, field, value))
    if sampling.max_tokens is not None:
        if sampling.max_tokens < 1:
            raise ValueError(f"`{limit_key}` must be at least 1, got {sampling.max_tokens}")
        if (sampling.min_tokens or 0) > sampling.max_tokens:
            raise ValueError(f"`min_tokens` must be at most `{limit_key}`")
    try:
        validate_sampling(sampling, lambda field: limit_key if field == "max_tokens" else field)
    except ApiError as error:
        raise ValueError(error.message.removeprefix("Invalid request format: ")) from None
    return sampling


def _typed(key: str, field: str, value: object) -> object:
    if field == "stop" and isinstance(value, str):
        return [value]
    try:
        return getattr(msgspec.convert({field: value}, Sampling, str_keys=True), field)
    except msgspec.ValidationError as error:
        cause = str(error).partition(" - at ")[0].replace(" | null", "")
        raise ValueError(f"`{key}` is invalid: {cause}") from None
