"""Reads Hugging Face's `response_template`, and knows the built-in ones under vLLM's parser names."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import msgspec

from tokenbus_protocol.formats.call_syntax import CallSyntax
from tokenbus_protocol.formats.marker import Marker

Purpose = Literal["reasoning", "tool-call"]
_REASONING_FIELDS = ("thinking", "reasoning", "reasoning_content")


@dataclass(frozen=True)
class ResponseTemplate:
    anchor: Marker | None = None
    reasoning_opening: Marker | None = None
    reasoning_closing: Marker | None = None
    answer_opening: Marker | None = None
    answer_closing: Marker | None = None
    calls: tuple[CallSyntax, ...] = ()
    # Whether the model reasons only when its chat template opens the block.
    only_prompt_opens: bool = False

    @staticmethod
    def read(template: object) -> "ResponseTemplate":
        """Raises ValueError with the reason."""
        if not isinstance(template, dict):
            raise ValueError("it must be a JSON object")
        if template.get("version", 1) != 1:
            raise ValueError(f"version {template['version']!r} is not supported")
        fields = template.get("fields")
        if not isinstance(fields, dict) or not all(isinstance(spec, dict) for spec in fields.values()):
            raise ValueError("`fields` must be an object of objects")
        reasoning: dict[str, Any] = next((fields[name] for name in _REASONING_FIELDS if name in fields), {})
        answer = fields.get("content", {})
        return ResponseTemplate(
            Marker.read(template, "start_anchor"),
            Marker.read(reasoning, "open"),
            Marker.read(reasoning, "close"),
            Marker.read(answer, "open"),
            Marker.read(answer, "close"),
            tuple(CallSyntax.read(spec) for name, spec in fields.items() if name.startswith("tool_calls")),
            only_prompt_opens=reasoning.get("tokenbus") == {"only_prompt_opens": True},
        )

    def serves(self, purpose: Purpose) -> bool:
        return bool(self.reasoning_opening if purpose == "reasoning" else self.calls)


def parts_of(source: dict[str, Any], purpose: Purpose | Literal["answer"]) -> dict[str, Any]:
    """The fields of a description that are for one purpose."""
    names = {"reasoning": _REASONING_FIELDS, "answer": ("content",), "tool-call": ("tool_calls",)}[purpose]
    return {name: spec for name, spec in source["fields"].items() if name.startswith(names)}


def readable(source: dict[str, Any]) -> dict[str, Any]:
    """Without the calls that this release cannot read, so that requests with no tools are still served."""
    if isinstance(fields := source.get("fields"), dict):
        unreadable = {name for name, spec in parts_of(source, "tool-call").items() if not _reads(name, spec)}
        source = source | {"fields": {name: fields[name] for name in fields if name not in unreadable}}
    try:
        ResponseTemplate.read(source)
    except ValueError as error:
        raise ValueError(f"the model's response_template is unusable: {error}") from None
    return source


def _reads(name: str, spec: object) -> bool:
    try:
        ResponseTemplate.read({"fields": {name: spec}})
    except ValueError:
        return False
    return True


@cache
def built_in_sources() -> dict[str, dict[str, Any]]:
    sources = {}
    for file in (files("tokenbus_protocol.formats") / "built_in").iterdir():
        source = msgspec.json.decode(file.read_bytes())
        for name in [file.name.removesuffix(".json"), *source.get("tokenbus", {}).get("aliases", [])]:
            sources[name] = source
    return dict(sorted(sources.items()))


@cache
def detected_names(purpose: Purpose) -> frozenset[str]:
    """vLLM's parser names that the catalogue lacks. The chat template shows those formats."""
    names = msgspec.json.decode((files("tokenbus_protocol.formats") / "vllm_names.json").read_bytes())
    return frozenset(names[purpose]).difference(built_in_templates(purpose))


@cache
def built_in_templates(purpose: Purpose) -> dict[str, ResponseTemplate]:
    templates = {name: ResponseTemplate.read(source) for name, source in built_in_sources().items()}
    return {name: template for name, template in templates.items() if template.serves(purpose)}


def built_in_template(name: str, purpose: Purpose) -> ResponseTemplate:
    known = built_in_templates(purpose)
    if name not in known:
        raise ValueError(f"unknown {purpose} parser {name!r}; choose from {', '.join(known)}")
    return known[name]
