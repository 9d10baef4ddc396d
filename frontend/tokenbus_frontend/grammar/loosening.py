"""Clients send tool schemas that were never meant for a compiler. This keeps the part that xgrammar takes."""

import re
from typing import Any

from tokenbus_frontend.request.meter import spend
from tokenbus_protocol.formats.schemas import resolve

_TYPES = ("string", "number", "integer", "boolean", "null", "array", "object")
_RANGES = (
    ("minimum", "maximum"),
    ("exclusiveMinimum", "exclusiveMaximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
)
# Large counts are slow to compile.
_LARGEST_COUNT = 1000
_DEEPEST = 24
_LONGEST_PATTERN = 1000
_PART_BYTES = 256
_FORMATS = ("date", "time", "date-time", "duration", "email", "ipv4", "ipv6", "uuid")
# Characters, classes and repeats only: no look-around, back-reference or property.
_SIMPLE_PATTERN = re.compile(
    r"\^(?:(?:[\w@:/ -]|\\[dw.-]|\[[\w.@ -]+\])(?:[*+?]|\{\d{1,2}(?:,\d{0,2})?\})?)+\$"
)
_UNENFORCED = ("contains", "not", "if", "dependentRequired", "dependentSchemas", "multipleOf", "uniqueItems")
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_NESTED_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


def unenforced_keyword(schema: dict[str, Any]) -> str | None:
    """One that xgrammar would pass over in silence."""
    waiting: list[Any] = [schema]
    while waiting:
        part = waiting.pop()
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            if keyword := next((one for one in _UNENFORCED if part.get(one, False) is not False), None):
                return keyword
            waiting += [part.get(key) for key in _NESTED_SCHEMAS]
            waiting += [
                list(part[key].values()) for key in _MAPS_OF_SCHEMAS if isinstance(part.get(key), dict)
            ]
    return None


def loosened(parameters: dict[str, Any]) -> dict[str, Any]:
    """A schema for an object, without what cannot be compiled."""
    loosener = _Loosener(parameters)
    root = resolve(parameters, parameters.get("$ref")) or parameters
    schema = loosener.loosen(root, 0)
    if "properties" in schema or "anyOf" not in schema:
        kept = ("properties", "required", "additionalProperties")
        schema = {"type": "object"} | {key: schema[key] for key in kept if key in schema}
    elif not all(branch.get("type") == "object" for branch in schema["anyOf"]):
        schema = {"type": "object"}
    definitions = loosener.definitions()
    return schema | {"$defs": definitions} if definitions else schema


class _Loosener:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._names: dict[str, str] = {}
        self._waiting: list[tuple[str, dict[str, Any]]] = []

    def definitions(self) -> dict[str, Any]:
        definitions = {}
        while self._waiting:
            name, target = self._waiting.pop()
            # A chain of references may never reach a schema.
            definitions[name] = {} if "$ref" in target else self.loosen(target, 0)
        return definitions

    def loosen(self, schema: Any, depth: int) -> dict[str, Any]:
        spend(_PART_BYTES)
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return {}
        if target := resolve(self._root, reference := schema.get("$ref", "")):
            if reference not in self._names:
                self._names[reference] = f"part{len(self._names)}"
                self._waiting.append((self._names[reference], target))
            return {"$ref": f"#/$defs/{self._names[reference]}"}
        if "const" in schema:
            return {"const": schema["const"]}
        if choices := _list(schema.get("enum")):
            return {"enum": choices}
        if "properties" not in schema:
            if len(parts := _list(schema.get("allOf"))) == 1:
                return self.loosen(parts[0], depth + 1)
            if branches := _list(schema.get("anyOf") or schema.get("oneOf")):
                return {"anyOf": [self.loosen(branch, depth + 1) for branch in branches]}
        return _scalar_rules(schema) | self._container_rules(schema, depth + 1)

    def _container_rules(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        if "items" in schema:
            kept["items"] = self.loosen(schema["items"], depth)
        required = [name for name in _list(schema.get("required")) if isinstance(name, str)]
        properties = schema.get("properties")
        if isinstance(properties, dict) or required:
            given = properties if isinstance(properties, dict) else {}
            kept["properties"] = {name: self.loosen(part, depth) for name, part in given.items()}
            kept["properties"] |= {name: {} for name in required if name not in given}
            kept["required"] = required
        if isinstance(others := schema.get("additionalProperties"), dict | bool):
            kept["additionalProperties"] = others if isinstance(others, bool) else self.loosen(others, depth)
        return kept


def _scalar_rules(schema: dict[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    named = _list(schema.get("type")) or [schema.get("type")]
    if all(name in _TYPES for name in named):
        kept["type"] = named[0] if len(named) == 1 else named
    for low, high in _RANGES:
        fits = range(_LARGEST_COUNT + 1) if low in ("minLength", "minItems") else range(-(2**31), 2**31)
        bounds = {
            key: schema[key] for key in (low, high) if type(schema.get(key)) is int and schema[key] in fits
        }
        if len(bounds) < 2 or bounds[low] + 2 * low.startswith("exclusive") <= bounds[high]:
            kept |= bounds
    if schema.get("format") in _FORMATS:
        kept["format"] = schema["format"]
    if isinstance(pattern := schema.get("pattern"), str) and _is_simple(pattern):
        kept["pattern"] = pattern
    return kept


def _is_simple(pattern: str) -> bool:
    if len(pattern) > _LONGEST_PATTERN or not _SIMPLE_PATTERN.fullmatch(pattern):
        return False
    try:
        re.compile(pattern)
    except (re.error, FutureWarning):
        return False
    return True


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
