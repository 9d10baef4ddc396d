"""Arguments written as tags have no types of their own, so the tool's schema gives them theirs."""

import re
from dataclasses import dataclass, field
from typing import Any

import orjson

from tokenbus_protocol.formats.reading.json_text import is_json
from tokenbus_protocol.formats.schemas import resolve

_NEEDS_ESCAPE = re.compile(rb'["\\\x00-\x1f]')
_PYTHON_WORDS = {b"True": b"true", b"False": b"false", b"None": b"null"}
_TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_MOST_BRANCHES = 64


def escape(text: bytes) -> bytes:
    """As the inside of a JSON string. The bytes may end within a character."""
    return _NEEDS_ESCAPE.sub(lambda found: orjson.dumps(found[0].decode())[1:-1], text)


@dataclass
class ValueType:
    # JSON types, with "number" for integers too. Empty if any will do.
    names: set[str] = field(default_factory=set)
    choices: list[Any] = field(default_factory=list)

    @staticmethod
    def of(parameters: dict[str, Any], key: str) -> "ValueType":
        root = resolve(parameters, parameters.get("$ref")) or parameters
        properties = root.get("properties")
        schema = properties.get(key) if isinstance(properties, dict) else None
        if schema is None and not isinstance(schema := root.get("additionalProperties"), dict):
            return ValueType({"string"})
        found, branches = ValueType(), [schema]
        for _ in range(_MOST_BRANCHES):
            if branches and isinstance(branch := branches.pop(), dict):
                found._add(branch)
                branches += filter(None, [resolve(parameters, branch.get("$ref"))])
                for keyword in ("anyOf", "oneOf", "allOf"):
                    branches += _listed(branch.get(keyword))
        return found

    @property
    def is_free_text(self) -> bool:
        return self.names == {"string"} and not self.choices

    def to_json(self, text: bytes) -> bytes:
        """A value that is not of its type stays a string, for the tool to complain about."""
        word = _PYTHON_WORDS.get(text.strip(), text.strip())
        if word.decode() in self.choices and text.decode() not in self.choices:
            text = word
        elif is_json(word):
            name = _TYPE_NAMES[type(orjson.loads(word))]
            if "string" not in self.names or (name != "string" and name in self.names):
                return word
        return b'"' + escape(text) + b'"'

    def _add(self, schema: dict[str, Any]) -> None:
        choices = [schema["const"]] if "const" in schema else _listed(schema.get("enum"))
        self.choices += choices
        names = [*_listed(schema.get("type")), *(_TYPE_NAMES.get(type(choice)) for choice in choices)]
        self.names.update("number" if name == "integer" else name for name in names if isinstance(name, str))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
