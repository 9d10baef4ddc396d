"""A request's own grammar, as a part of a larger one."""

from typing import Any

import orjson

from tokenbus_frontend.grammar.loosening import unenforced_keyword
from tokenbus_frontend.grammar.tags import Tag, one_of
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_frontend.request.meter import spend
from tokenbus_protocol.formats.schemas import is_circular
from tokenbus_protocol.job import Grammar

# For each character of JSON, at worst.
_PARSED_BYTES = 32


def answer_tag(grammar: Grammar) -> Tag:
    if grammar.kind == "regex":
        return {"type": "regex", "pattern": grammar.source}
    if grammar.kind == "ebnf":
        return {"type": "grammar", "grammar": grammar.source}
    spend(_PARSED_BYTES * len(grammar.source))
    try:
        value = {"type": "object"} if grammar.kind == "json_object" else orjson.loads(grammar.source)
    except orjson.JSONDecodeError as error:
        raise invalid("grammar", f"is not valid JSON: {error}") from None
    if grammar.kind == "choice":
        if not (isinstance(value, list) and value and all(isinstance(choice, str) for choice in value)):
            raise invalid("grammar", "must be a list of one or more strings")
        return one_of(value)
    if not isinstance(value, dict):
        raise invalid("grammar", "must be a JSON object")
    return _clients_tag(value) if grammar.kind == "structural_tag" else _schema_tag(value, grammar)


def _schema_tag(schema: dict[str, Any], grammar: Grammar) -> Tag:
    # The engine would find out only once the reasoning is over.
    if is_circular(schema):
        raise invalid("grammar", "refers only to itself, so nothing satisfies it")
    if keyword := unenforced_keyword(schema):
        raise unsupported("grammar", f"has `{keyword}`, which cannot be enforced beside reasoning or tools")
    tag: Tag = {"type": "json_schema", "json_schema": schema}
    # A tag cannot forbid whitespace altogether.
    return tag | {"max_whitespace_cnt": 1} if grammar.disable_any_whitespace else tag


def _clients_tag(value: dict[str, Any]) -> Tag:
    """In xgrammar's present form, or its older one."""
    if isinstance(tag := value.get("format"), dict):
        return tag
    try:
        tags = [
            {
                "type": "tag",
                "begin": structure["begin"],
                "content": {"type": "json_schema", "json_schema": structure["schema"]},
                "end": structure["end"],
            }
            for structure in value["structures"]
        ]
        return {"type": "triggered_tags", "triggers": value["triggers"], "tags": tags}
    except (KeyError, TypeError):
        raise invalid("grammar", "must have `format`, or else `structures` and `triggers`") from None
