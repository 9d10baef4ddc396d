"""Structured output: OpenAI's `response_format` and vLLM's `structured_outputs`."""

from typing import Any, Literal

import msgspec
import orjson

from tokenbus_frontend.dialects.common.body import Unsupported
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.errors import invalid
from tokenbus_frontend.request.validation import MAX_GRAMMAR_CHARACTERS
from tokenbus_protocol.job import Grammar, GrammarKind

# vLLM's older spelling. A client that still sends it relies on the constraint.
UNSUPPORTED_FORMATS: Unsupported = dict.fromkeys(
    ("guided_choice", "guided_grammar", "guided_json", "guided_regex", "structural_tag"), ()
)


class NamedSchema(msgspec.Struct):
    schema: Json | None = None
    name: str | None = None
    # Only to notice a schema that stands here and not under `schema`.
    properties: Json | None = None


class ResponseFormat(msgspec.Struct, omit_defaults=True):
    type: Literal["text", "json_object", "json_schema", "structural_tag"]
    json_schema: NamedSchema | None = None
    # A structural tag has `format`, or in its older form the other two.
    format: Json | None = None
    structures: list[Json] | None = None
    triggers: list[str] | None = None

    def grammar(self) -> Grammar | None:
        if self.type == "text":
            return None
        if self.type == "json_object":
            return Grammar("json_object")
        if self.type == "structural_tag":
            if self.format is None and self.structures is None:
                raise invalid("response_format.format", "is required for a structural tag")
            return Grammar("structural_tag", _json_text(self))
        if self.json_schema is None:
            raise invalid("response_format.json_schema", "is required when the type is json_schema")
        if self.json_schema.schema is None:
            if self.json_schema.name is None or self.json_schema.properties is not None:
                raise invalid("response_format.json_schema.schema", "is required")
            return Grammar("json_object")
        return Grammar("json_schema", _json_text(self.json_schema.schema))


class StructuredOutputs(msgspec.Struct):
    json: Json | str | None = None
    json_object: bool | None = None
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    structural_tag: Json | str | None = None
    disable_any_whitespace: bool | None = None
    disable_additional_properties: bool | None = None
    whitespace_pattern: str | None = None


def parse_grammar(form: ResponseFormat | None, outputs: StructuredOutputs | None) -> Grammar | None:
    grammar = None if form is None else form.grammar()
    if outputs is None:
        return grammar
    constraints = _constraints(outputs)
    if grammar is not None:
        constraints.append((grammar.kind, grammar.source))
    if len(constraints) != 1:
        raise invalid(
            "structured_outputs",
            "must give exactly one of json, json_object, regex, choice, grammar and structural_tag, "
            "or none if `response_format` gives the constraint",
        )
    return Grammar(
        *constraints[0],
        disable_any_whitespace=bool(outputs.disable_any_whitespace),
        disable_additional_properties=bool(outputs.disable_additional_properties),
        whitespace_pattern=outputs.whitespace_pattern,
    )


def _constraints(outputs: StructuredOutputs) -> list[tuple[GrammarKind, str]]:
    sources: dict[GrammarKind, str | None] = {
        "json_schema": _object_text("json", outputs.json),
        "json_object": "" if outputs.json_object else None,
        "regex": outputs.regex,
        "choice": _json_text(outputs.choice) if outputs.choice else None,
        "ebnf": outputs.grammar,
        "structural_tag": _object_text("structural_tag", outputs.structural_tag),
    }
    return [(kind, source) for kind, source in sources.items() if source is not None]


def _object_text(field: str, value: Json | str | None) -> str | None:
    if not isinstance(value, str):
        return None if value is None else _json_text(value)
    if len(value) > MAX_GRAMMAR_CHARACTERS:
        return value  # Validation refuses it.
    try:
        parsed = orjson.loads(value)
    except orjson.JSONDecodeError as error:
        raise invalid(f"structured_outputs.{field}", f"is not valid JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise invalid(f"structured_outputs.{field}", "must be a JSON object")
    return value


def _json_text(value: Any) -> str:
    """Keeps the order of keys, since a model writes a schema's properties in that order."""
    return msgspec.json.encode(value).decode()
