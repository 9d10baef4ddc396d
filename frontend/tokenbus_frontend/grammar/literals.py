"""Values in Python's spelling, or Gemma's, as a part of a grammar."""

import json
from typing import Any

from tokenbus_frontend.grammar.branches import Branches, Schema
from tokenbus_frontend.grammar.members import members_tag
from tokenbus_frontend.grammar.tags import Tag, anything_until, one_of, optional, repeated, sequence
from tokenbus_protocol.formats.writing import Writing

_SPACE: Tag = {"type": "regex", "pattern": " ?"}
COMMA = sequence(",", _SPACE)
_PYTHON_STRING = r"""string ::= "'" ([^'\\\n] | escape)* "'" | "\"" ([^"\\\n] | escape)* "\""
escape ::= "\\" ["'\\nrt] | "\\u00" [0-9a-f] [0-9a-f]
key ::= string
word ::= "True" | "False" | "None"
"""
_ANY_VALUE = r"""
value ::= string | word | "-"? ("0" | [1-9] [0-9]{0,18}) ("." [0-9]{1,18})? | array | object
array ::= "[" (value ("," " "? value)*)? "]"
object ::= "{" (key ":" " "? value ("," " "? key ":" " "? value)*)? "}"
"""


class Literals:
    def __init__(self, branches: Branches, writing: Writing) -> None:
        self._branches = branches
        self._quotes = writing.quotes if writing.codec == "gemma" else None
        self._sorts_keys = writing.sorts_keys

    def value(self, schema: Schema, depth: int) -> Tag:
        return one_of(self._value(branch, depth) for branch in self._branches.of(schema))

    def object(self, schema: Schema, depth: int) -> Tag:
        def member(key: Tag | str, part: Schema) -> Tag:
            quoted = key if self._quotes else one_of(sequence(quote, key, quote) for quote in "'\"")
            return sequence(quoted, ":", _SPACE, self.value(part, depth + 1))

        return sequence("{", members_tag(self._branches.of(schema), COMMA, member, self._sorts_keys), "}")

    def _value(self, schema: Schema, depth: int) -> Tag:
        name = schema.get("type")
        if "const" in schema:
            return one_of(self._spellings(schema["const"]))
        if name == "boolean" or name == "null":
            return one_of(
                self._spellings(value)[0] for value in ([None] if name == "null" else [True, False])
            )
        if name in ("integer", "number"):
            return {"type": "json_schema", "json_schema": schema}
        if name == "string":
            return self._string(schema)
        if self._branches.may_enter(depth):
            if name == "object" and "properties" in schema:
                return self.object(schema, depth)
            if name == "array" and schema.get("items"):
                item = self.value(schema["items"], depth + 1)
                items = sequence(item, repeated(sequence(COMMA, item)))
                return sequence("[", items if schema.get("minItems") else optional(items), "]")
        return self._any(name or "value")

    def _string(self, schema: Schema) -> Tag:
        if (bound := bound_text(schema)) is not None:
            return one_of(
                sequence(start, bound, end)
                for start, end in ([self._quotes] if self._quotes else [("'", "'"), ('"', '"')])
            )
        return (
            sequence(self._quotes[0], anything_until(self._quotes[1:]))
            if self._quotes
            else self._any("string")
        )

    def _spellings(self, value: Any) -> list[str]:
        if self._quotes is None:
            return [repr(value), *([json.dumps(value, ensure_ascii=False)] if isinstance(value, str) else [])]
        return [value.join(self._quotes) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]

    def _any(self, rule: str) -> Tag:
        rules = _PYTHON_STRING
        if self._quotes:
            start, end = self._quotes
            # Text that never has the closing quote's first two characters.
            first, second = (f"\\U{ord(character):08x}" for character in (end * 2)[:2])
            inside = (
                f"([^{first}] | [{first}]+ [^{first}{second}])* [{first}]*" if end[1:] else f"[^{first}]*"
            )
            rules = f"string ::= {json.dumps(start)} {inside} {json.dumps(end)}\n"
            rules += 'key ::= [A-Za-z0-9_.-]+\nword ::= "true" | "false" | "null"\n'
        return {"type": "grammar", "grammar": f"root ::= {rule}\n{rules}{_ANY_VALUE}"}


def bound_text(schema: Schema) -> Tag | None:
    """None if the string is free."""
    return {"type": "regex", "pattern": schema["pattern"]} if "pattern" in schema else None
