"""Parses a transcription or a translation."""

import contextlib
import re
from functools import partial
from typing import Annotated, Any, Literal

import msgspec

from tokenbus_frontend.dialects.common import ranges
from tokenbus_frontend.dialects.common.body import Unsupported, parse_form_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.openai.audio_encoder import TimedEncoder, TranscriptEncoder
from tokenbus_frontend.pipeline.dialect import Call, Json
from tokenbus_frontend.request import GenerationRequest, Sampling
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_frontend.tasks.transcribe import Transcribe

UNSUPPORTED: Unsupported = {
    "timestamp_granularities": (["segment"], "segment"),
    "known_speaker_names": (),
    "known_speaker_references": (),
    "include": (),
    # vLLM's additions.
    "hotwords": (),
    "to_language": (),
    "max_completion_tokens": (),
    "use_beam_search": ("false", "False"),
    **dict.fromkeys(("n", "top_p", "repetition_penalty"), ("1", "1.0")),
    **dict.fromkeys(("min_p", "frequency_penalty", "presence_penalty"), ("0", "0.0")),
    "top_k": ("0", "-1"),
}
_TIMED_FORMATS = ("srt", "vtt", "verbose_json")
# Browsers give a language with its region, as in `en-US`.
_LANGUAGE = re.compile(r"([a-z]{2,3})([-_][a-z0-9]{2,8})*")
_LONGEST_PROMPT = 8192


class AudioFields(msgspec.Struct, kw_only=True):
    # Not `bytes`, which would be described as base64.
    file: Annotated[Any, msgspec.Meta(extra_json_schema={"type": "string", "format": "binary"})]
    model: str | None = None
    language: str | None = None
    prompt: Annotated[str, msgspec.Meta(max_length=_LONGEST_PROMPT)] | None = None
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] | None = None
    keywords: str | list[str] | None = None
    languages: str | list[str] | None = None
    temperature: ranges.Temperature | None = None
    seed: ranges.Seed | None = None
    stream: bool | None = None


def parse_transcription(form: Json) -> Call:
    return _parse(form, "transcribe")


def parse_translation(form: Json) -> Call:
    return _parse(form, "translate")


def _parse(form: Json, kind: Literal["transcribe", "translate"]) -> Call:
    if form.get("response_format") == "diarized_json":
        raise unsupported("response_format", "'diarized_json' is not supported: speakers are not told apart")
    refuse_unsupported(form, UNSUPPORTED)
    with contextlib.suppress(KeyError, TypeError, ValueError):
        # People type `.2`, which is no number in JSON.
        form = {**form, "temperature": float(form["temperature"])}
    fields = parse_form_fields(form, AudioFields)
    if not fields.file:
        raise invalid("file", "is empty")
    form_name = fields.response_format or "json"
    is_timed = form_name in _TIMED_FORMATS
    if is_timed and fields.stream:
        raise invalid("response_format", f"{form_name!r} cannot be streamed")
    hint = _hint(fields)
    request = GenerationRequest(
        id=new_id("transcript-"),
        model=fields.model,
        prompts=[hint],
        sampling=Sampling(temperature=fields.temperature, seed=fields.seed),
        task=Transcribe(kind, fields.file, _spoken(fields), hint, is_timed),
        stream=bool(fields.stream),
    )
    if is_timed:
        return Call(request, partial(TimedEncoder, form_name, kind))
    return Call(request, partial(TranscriptEncoder, form_name == "text"))


def _listed(given: str | list[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else given or []


def _hint(fields: AudioFields) -> str:
    hint = " ".join(filter(None, [", ".join(_listed(fields.keywords)), fields.prompt]))
    if len(hint) > _LONGEST_PROMPT:
        raise invalid("keywords", f"and `prompt` may have at most {_LONGEST_PROMPT} characters together")
    return hint


def _spoken(fields: AudioFields) -> str | None:
    """Among several possible languages, the model detects one as it does among all."""
    possible = {_language(each, "languages") for each in _listed(fields.languages)}
    return _language(fields.language, "language") or (possible.pop() if len(possible) == 1 else None)


def _language(given: str | None, field: str) -> str | None:
    # A form has no null, so generated clients spell it out.
    if given is None or given in ("auto", "null"):
        return None
    if not (match := _LANGUAGE.fullmatch(given.strip().lower())):
        raise invalid(field, f"must be an ISO 639-1 code such as 'en', got {given[:40]!r}")
    return match[1]
