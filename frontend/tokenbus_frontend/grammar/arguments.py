"""A call's arguments in the codecs that are not JSON, from a schema that `loosened` has cut down."""

import json
from collections.abc import Callable
from typing import Any

from tokenbus_frontend.grammar.tags import (
    GAP,
    Tag,
    anything_until,
    one_of,
    optional,
    repeated,
    sequence,
    text,
)
from tokenbus_protocol.formats.schemas import TYPE_NAMES, implied_types, listed, resolve
from tokenbus_protocol.formats.writing import Writing

Schema = dict[str, Any]

# Past this many parts of one tool's schema a value may be anything, since references can multiply them.
_MOST_PARTS = 512
_DEEPEST = 6
_SPACE: Tag = {"type": "regex", "pattern": " ?"}
_COMMA = sequence(",", _SPACE)
_ANY_KEY: Tag = {"type": "regex", "pattern": r"[A-Za-z_][A-Za-z0-9_.-]{0,63}"}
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


def arguments_tag(schema: Schema, writing: Writing) -> Tag:
    literals = _Literals(schema, writing)
    if writing.codec == "tags":
        return literals.members(schema, "", _Tags(literals, writing).member)
    if writing.codec == "python":
        return literals.members(schema, _COMMA, lambda key, part: sequence(key, "=", literals.value(part, 1)))
    return literals.object(schema, 0)


class _Literals:
    """Python's, or Gemma's."""

    def __init__(self, root: Schema, writing: Writing) -> None:
        self.root = root
        self._quotes = writing.quotes if writing.codec == "gemma" else None
        self._sorts_keys = writing.sorts_keys
        self._parts_left = _MOST_PARTS

    def branches(self, schema: Schema) -> list[Schema]:
        """With no reference, no `anyOf` and at most one type each."""
        found, waiting = [], [schema]
        while waiting:
            self._parts_left -= 1
            part = waiting.pop()
            if self._parts_left < 0 and ("$ref" in part or "anyOf" in part):
                return [{}]
            if "$ref" in part:
                waiting.append(resolve(self.root, part["$ref"]) or {})
            elif "anyOf" in part and "properties" not in part:
                waiting += part["anyOf"]
            elif "const" in part or "enum" in part:
                found += [{"const": choice} for choice in part.get("enum") or [part["const"]]]
            else:
                names = listed(part.get("type")) or sorted(implied_types(part))
                found += [part | {"type": name} for name in names] or [{}]
        return found

    def members(
        self, schema: Schema, separator: Tag | str, member: Callable[[Tag | str, Schema], Tag]
    ) -> Tag:
        return one_of(self._members(branch, separator, member) for branch in self.branches(schema))

    def _members(
        self, schema: Schema, separator: Tag | str, member: Callable[[Tag | str, Schema], Tag]
    ) -> Tag:
        properties, others = schema.get("properties", {}), schema.get("additionalProperties")
        keys = sorted(properties, key=str.lower) if self._sorts_keys else list(properties)
        tags = [member(key, properties[key]) for key in keys]
        is_open = others is not False and (bool(others) or not properties)
        extra = [member(_ANY_KEY, others if isinstance(others, dict) else {})] if is_open else []
        required = [key in schema.get("required", ()) for key in keys]
        if not any(required):
            if not (tags := tags + extra):
                return text("")
            return optional(sequence(one_of(tags), repeated(sequence(separator, one_of(tags)))))
        first = required.index(True)
        parts = [optional(sequence(tag, separator)) for tag in tags[:first]] + [tags[first]]
        for tag, is_required in zip(tags[first + 1 :], required[first + 1 :], strict=True):
            parts.append(sequence(separator, tag) if is_required else optional(sequence(separator, tag)))
        return sequence(*parts, *[repeated(sequence(separator, tag)) for tag in extra])

    def value(self, schema: Schema, depth: int) -> Tag:
        return one_of(self._value(branch, depth) for branch in self.branches(schema))

    def object(self, schema: Schema, depth: int) -> Tag:
        def member(key: Tag | str, part: Schema) -> Tag:
            quoted = key if self._quotes else one_of(sequence(quote, key, quote) for quote in "'\"")
            return sequence(quoted, ":", _SPACE, self.value(part, depth + 1))

        return sequence("{", self.members(schema, _COMMA, member), "}")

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
        # Each level states its parts twice.
        self._parts_left -= 2**depth
        if depth < _DEEPEST and self._parts_left > 0:
            if name == "object" and "properties" in schema:
                return self.object(schema, depth)
            if name == "array" and schema.get("items"):
                item = self.value(schema["items"], depth + 1)
                items = sequence(item, repeated(sequence(_COMMA, item)))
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


class _Tags:
    def __init__(self, literals: _Literals, writing: Writing) -> None:
        self._literals, self._writing = literals, writing

    def member(self, key: Tag | str, schema: Schema) -> Tag:
        return sequence(one_of(self._member(key, branch) for branch in self._literals.branches(schema)), GAP)

    def _member(self, key: Tag | str, schema: Schema) -> Tag:
        writing = self._writing
        name = TYPE_NAMES[type(schema["const"])] if "const" in schema else schema.get("type", "string")
        word = writing.types.get(name) or writing.types.get("number", "")
        opening = _with_key(writing.argument.replace("{type}", word), key)
        closing = _with_key(writing.argument_end.rstrip(), key)
        if name != "string":
            # At the top, xgrammar takes a container with no rules for its parts to be an empty one.
            is_bare = schema.keys().isdisjoint(("properties", "items"))
            whole = {"additionalProperties": True, "items": True} if is_bare else {}
            whole = whole | schema | {"$defs": self._literals.root.get("$defs", {})}
            as_json: Tag = {"type": "json_schema", "json_schema": whole, "max_whitespace_cnt": 8}
            # Templates print what is no string with Python's `str` as often as with `tojson`.
            is_alike = name in ("integer", "number")
            value = as_json if is_alike else one_of([as_json, self._literals.value(schema, 1)])
        elif "const" in schema:
            value = text(schema["const"])
        elif (bound := bound_text(schema)) is not None:
            value = bound
        else:
            marker, has_key, rest = writing.argument_end.strip().partition("{key}")
            return sequence(opening, anything_until([marker]), *([key, rest] if has_key else []))
        return sequence(opening, value, closing)


def bound_text(schema: Schema) -> Tag | None:
    """None if the string is free."""
    return {"type": "regex", "pattern": schema["pattern"]} if "pattern" in schema else None


def _with_key(spelling: str, key: Tag | str) -> Tag:
    start, has_key, end = spelling.partition("{key}")
    return sequence(start, key, end) if has_key else text(spelling)
