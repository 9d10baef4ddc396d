"""Ollama's `options`. Those not named here tune its runtime (`num_ctx`, `num_gpu`, ...) and are advisory."""

from collections.abc import Mapping

import msgspec

from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.body import parse_fields
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request import Sampling
from tokenbus_frontend.request.errors import unsupported

SPELLING = {
    **{field: f"options.{field}" for field in ("temperature", "top_p", "top_k", "min_p", "seed", "stop")},
    "presence_penalty": "options.presence_penalty",
    "frequency_penalty": "options.frequency_penalty",
    "repetition_penalty": "options.repeat_penalty",
    "max_tokens": "options.num_predict",
}
API_DEFAULTS = {"temperature": 0.8, "top_k": 40, "top_p": 0.9}
# Not None, which a request template would fill. The context's end still limits it.
_NO_LIMIT = 2**63 - 1

# Not implemented, each with the values at which it is accepted.
_SAMPLERS = {"mirostat": (0,), "tfs_z": (1,), "typical_p": (1,)}
_PENALTY_SCOPES = {"repeat_last_n": (64, -1), "penalize_newline": (True,)}


class Options(msgspec.Struct):
    num_predict: int | None = None
    temperature: ranges.Temperature | None = None
    top_p: ranges.TopP | None = None
    top_k: ranges.TopK | None = None
    min_p: ranges.MinP | None = None
    presence_penalty: ranges.PresencePenalty | None = None
    frequency_penalty: ranges.FrequencyPenalty | None = None
    repeat_penalty: ranges.RepetitionPenalty | None = None
    repeat_last_n: int | None = None
    seed: ranges.Seed | None = None
    stop: str | list[str] | None = None


class OptionsField(msgspec.Struct):
    # In a struct of its own, so that errors name `options.FIELD`.
    options: Options | None = None


def parse_options(given: Json) -> Sampling:
    _refuse(given, _SAMPLERS)
    # Ollama reads every number as a float, so its clients may write 40.0 for an integer.
    numbers = {key: int(value) for key, value in given.items() if type(value) is float and value.is_integer()}
    options = parse_fields({"options": given | numbers}, OptionsField).options or Options()
    if options.repeat_last_n == 0:
        options.repeat_penalty, options.presence_penalty, options.frequency_penalty = 1.0, 0.0, 0.0
    if options.repeat_penalty not in (None, 1) or options.presence_penalty or options.frequency_penalty:
        _refuse(given, _PENALTY_SCOPES)
    limit = options.num_predict
    return Sampling(
        max_tokens=_NO_LIMIT if limit is not None and limit <= 0 else limit,
        temperature=options.temperature,
        top_p=options.top_p,
        top_k=options.top_k,
        min_p=options.min_p,
        presence_penalty=options.presence_penalty,
        frequency_penalty=options.frequency_penalty,
        repetition_penalty=options.repeat_penalty,
        seed=options.seed,
        stop=[options.stop] if isinstance(options.stop, str) else options.stop,
    )


def _refuse(given: Json, accepted: Mapping[str, tuple[object, ...]]) -> None:
    for field, values in accepted.items():
        if given.get(field) not in (None, *values):
            spelled = " or ".join(str(value).lower() for value in values)
            raise unsupported(f"options.{field}", f"is not supported, except as {spelled}")
