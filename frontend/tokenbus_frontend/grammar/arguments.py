"""A call's arguments in the codecs that are not JSON, from a schema that `loosened` has cut down."""

from tokenbus_frontend.grammar.branches import Branches, Schema
from tokenbus_frontend.grammar.literals import COMMA, Literals, bound_text
from tokenbus_frontend.grammar.members import members_tag
from tokenbus_frontend.grammar.tags import GAP, Tag, anything_until, one_of, sequence, text
from tokenbus_protocol.formats.schemas import TYPE_NAMES
from tokenbus_protocol.formats.writing import Writing


def arguments_tag(schema: Schema, writing: Writing) -> Tag:
    branches = Branches(schema)
    literals = Literals(branches, writing)
    if writing.codec == "gemma":
        return literals.object(schema, 0)
    if writing.codec == "tags":
        return members_tag(branches.of(schema), "", _Tags(branches, writing).member, writing.sorts_keys)

    def keyword(key: Tag | str, part: Schema) -> Tag:
        return sequence(key, "=", literals.value(part, 1))

    return members_tag(branches.of(schema), COMMA, keyword, writing.sorts_keys)


class _Tags:
    def __init__(self, branches: Branches, writing: Writing) -> None:
        self._branches, self._writing = branches, writing
        self._literals = Literals(branches, writing)

    def member(self, key: Tag | str, schema: Schema) -> Tag:
        # By what fills {type}, so that a long key is not repeated for each choice of a long `enum`.
        values: dict[str, list[Tag]] = {}
        writing, forms = self._writing, []
        for branch in self._branches.of(schema):
            name = TYPE_NAMES[type(branch["const"])] if "const" in branch else branch.get("type", "string")
            opening = writing.argument.replace(
                "{type}", writing.types.get(name) or writing.types.get("number", "")
            )
            value = self._text(branch) if name == "string" else self._other(branch, name)
            if value is None:
                marker, has_key, rest = writing.argument_end.strip().partition("{key}")
                forms.append(
                    sequence(
                        _with_key(opening, key), anything_until([marker]), *([key, rest] if has_key else [])
                    )
                )
            else:
                values.setdefault(opening, []).append(value)
        closing = _with_key(writing.argument_end.rstrip(), key)
        forms += [
            sequence(_with_key(opening, key), one_of(tags), closing) for opening, tags in values.items()
        ]
        return sequence(one_of(forms), GAP)

    def _text(self, schema: Schema) -> Tag | None:
        """None if it is free."""
        return text(schema["const"]) if "const" in schema else bound_text(schema)

    def _other(self, schema: Schema, name: str) -> Tag:
        # At the top, xgrammar takes a container with no rules for its parts to be an empty one.
        is_bare = schema.keys().isdisjoint(("properties", "items"))
        whole = {"additionalProperties": True, "items": True} if is_bare else {}
        whole |= self._branches.standalone(schema)
        as_json: Tag = {"type": "json_schema", "json_schema": whole, "max_whitespace_cnt": 8}
        # Templates print what is no string with Python's `str` as often as with `tojson`.
        return (
            as_json if name in ("integer", "number") else one_of([as_json, self._literals.value(schema, 1)])
        )


def _with_key(spelling: str, key: Tag | str) -> Tag:
    start, has_key, end = spelling.partition("{key}")
    return sequence(start, key, end) if has_key else text(spelling)
