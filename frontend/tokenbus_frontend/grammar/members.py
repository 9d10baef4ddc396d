"""Which members an object may have, and in which order, however each is spelled."""

from collections.abc import Callable, Iterable

from tokenbus_frontend.grammar.branches import Schema
from tokenbus_frontend.grammar.tags import Tag, one_of, optional, repeated, sequence, text

# Spells one member, from its key and its value's schema.
Member = Callable[[Tag | str, Schema], Tag]

_ANY_KEY: Tag = {"type": "regex", "pattern": r"[A-Za-z_][A-Za-z0-9_.-]{0,63}"}


def members_tag(branches: Iterable[Schema], separator: Tag | str, member: Member, sorts_keys: bool) -> Tag:
    return one_of(_members(branch, separator, member, sorts_keys) for branch in branches)


def _members(schema: Schema, separator: Tag | str, member: Member, sorts_keys: bool) -> Tag:
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    keys = sorted(properties, key=str.lower) if sorts_keys else list(properties)
    tags = {key: member(key, properties[key]) for key in keys}
    is_open = others is not False and (bool(others) or not properties)
    extra = [member(_ANY_KEY, others if isinstance(others, dict) else {})] if is_open else []
    if required := set(schema.get("required", ())):
        return sequence(
            *_in_order(tags, required, separator), *(repeated(sequence(separator, tag)) for tag in extra)
        )
    if not (tags or extra):
        return text("")
    any_member = one_of([*tags.values(), *extra])
    return optional(sequence(any_member, repeated(sequence(separator, any_member))))


def _in_order(tags: dict[str, Tag], required: set[str], separator: Tag | str) -> list[Tag]:
    """Up to the first required member, the separator follows each. From there on, it precedes."""
    parts, has_begun = [], False
    for key, tag in tags.items():
        if key in required:
            parts.append(sequence(separator, tag) if has_begun else tag)
            has_begun = True
        else:
            parts.append(optional(sequence(separator, tag) if has_begun else sequence(tag, separator)))
    return parts
