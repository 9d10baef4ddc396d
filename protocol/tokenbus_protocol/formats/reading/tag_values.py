"""Arguments written as tags have no types of their own, so the tool's schema gives them theirs."""

from dataclasses import dataclass, field
from typing import Any

import orjson

from tokenbus_protocol.formats.reading.json_text import escape as escape
from tokenbus_protocol.formats.reading.json_text import is_json
from tokenbus_protocol.formats.reading.key_pattern import KeyPattern
from tokenbus_protocol.formats.reading.literals import PYTHON_WORDS, python_as_json
from tokenbus_protocol.formats.schemas import TYPE_NAMES, branches_of, implied_types, listed

_MOST_PATTERNS = 16


@dataclass
class ValueType:
    # JSON types, with "number" for integers too. Empty if any will do.
    names: set[str] = field(default_factory=set)
    choices: list[Any] = field(default_factory=list)

    @staticmethod
    def of(parameters: dict[str, Any], key: str) -> "ValueType":
        return Properties(parameters).type_of(key)

    @property
    def is_free_text(self) -> bool:
        return self.names == {"string"} and not self.choices

    def to_json(self, text: bytes) -> bytes:
        """A value that is not of its type stays a string, for the tool to complain about."""
        word = PYTHON_WORDS.get(text.strip(), text.strip())
        if text.decode() in self.choices:
            return b'"' + escape(text) + b'"'
        if word.decode() in self.choices:
            text = word
        elif json := word if is_json(word) else word.startswith((b"[", b"{", b"(")) and python_as_json(word):
            name = TYPE_NAMES[type(orjson.loads(json))]
            if "string" not in self.names or (name != "string" and name in self.names):
                return json
        return b'"' + escape(text) + b'"'


class Properties:
    """What a tool's schema says of each argument, in whichever of its branches."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        self._root = parameters
        self._objects = branches_of(parameters, parameters)
        self.declared: dict[str, list[Any]] = {}
        for key, schema in self._members("properties"):
            self.declared.setdefault(key, []).append(schema)
        patterns = self._members("patternProperties")[:_MOST_PATTERNS]
        self._patterns = [(KeyPattern(pattern), schema) for pattern, schema in patterns]

    def type_of(self, key: str, is_string: bool | None = None) -> ValueType:
        """`is_string` is the model's own word on it, which decides where the schema does not."""
        fitting = [schema for pattern, schema in self._patterns if pattern.fits(key)]
        schemas = [*self.declared.get(key, ()), *fitting]
        schemas = schemas or [
            part[keyword]
            for part in self._objects
            for keyword in ("additionalProperties", "unevaluatedProperties")
            if isinstance(part.get(keyword), dict)
        ]
        found = ValueType()
        for branch in branches_of(self._root, *schemas):
            found.choices += [branch["const"]] if "const" in branch else listed(branch.get("enum"))
            found.names |= implied_types(branch)
        if is_string is None:
            return found if any(schema is not None for schema in schemas) else ValueType({"string"})
        if is_string and ("string" in found.names or not found.names):
            return ValueType({"string"}, found.choices)
        return found if found.names == {"string"} else ValueType(found.names - {"string"})

    def _members(self, keyword: str) -> list[tuple[str, Any]]:
        maps = (part.get(keyword) for part in self._objects)
        return [member for each in maps if isinstance(each, dict) for member in each.items()]
