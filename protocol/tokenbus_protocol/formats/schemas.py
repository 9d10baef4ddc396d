"""Looks into the JSON schemas that clients send, which need not be valid."""

import re
from itertools import islice
from typing import Any, Protocol
from urllib.parse import unquote

TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_KEYWORDS = {
    "string": ("pattern", "minLength", "maxLength", "format"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "array": ("items", "prefixItems", "minItems", "maxItems"),
    "object": ("properties", "required", "additionalProperties", "patternProperties"),
}
_PLACE = re.compile("0|[1-9][0-9]{0,8}")
_MOST_BRANCHES = 256
# For an anchor among the definitions, or for a way out of a circle.
_MOST_SEARCHED = 1024


class Tool(Protocol):
    @property
    def parameters(self) -> dict[str, Any] | None:
        """A JSON schema for the arguments."""


def resolve(root: dict[str, Any], reference: object) -> dict[str, Any] | None:
    """The part of `root` that a local `$ref` names."""
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    anchor, *steps = unquote(reference[1:]).split("/")
    target: Any = root
    if anchor:
        maps = (root.get(keyword) for keyword in ("$defs", "definitions"))
        parts = (
            part for each in maps if isinstance(each, dict) for part in islice(each.values(), _MOST_SEARCHED)
        )
        target = next(
            (part for part in parts if isinstance(part, dict) and part.get("$anchor") == anchor), None
        )
    for step in steps:
        if isinstance(target, list):
            is_place = _PLACE.fullmatch(step) and int(step) < len(target)
            target = {step: target[int(step)]} if is_place else None
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else None


def branches_of(root: dict[str, Any], *schemas: Any) -> list[dict[str, Any]]:
    """The schemas, and those that they apply to the same value."""
    found: dict[int, dict[str, Any]] = {}
    waiting = list(schemas)
    while waiting and len(found) < _MOST_BRANCHES:
        if isinstance(schema := waiting.pop(), dict) and id(schema) not in found:
            found[id(schema)] = schema
            waiting.append(resolve(root, schema.get("$ref")))
            for keyword in ("anyOf", "oneOf", "allOf", "then", "else"):
                waiting += listed(schema.get(keyword))[:_MOST_BRANCHES]
            if isinstance(dependent := schema.get("dependentSchemas"), dict):
                waiting += dependent.values()
    return list(found.values())


def implied_types(schema: dict[str, Any]) -> set[str]:
    """By its `type`, its choices or else its other keywords, with "number" for integers too."""
    choices = [schema["const"]] if "const" in schema else listed(schema.get("enum"))
    given = [*listed(schema.get("type")), *(TYPE_NAMES.get(type(choice)) for choice in choices)]
    names = {"number" if name == "integer" else name for name in given if isinstance(name, str)}
    names = names or {name for name, keywords in _KEYWORDS.items() if not schema.keys().isdisjoint(keywords)}
    return names | {"null"} if names and schema.get("nullable") is True else names


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def is_circular(root: dict[str, Any]) -> bool:
    """Whether every way into the schema only leads round to a reference again."""
    waiting: list[Any] = [root]
    seen: set[int] = set()
    while waiting:
        schema = waiting.pop()
        if not isinstance(schema, dict) or len(seen) > _MOST_SEARCHED:
            return False
        if id(schema) not in seen:
            seen.add(id(schema))
            target = resolve(root, schema.get("$ref"))
            ways = [target] if target else schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
            if not (ways and isinstance(ways, list)):
                return False
            waiting += ways
    return True
