"""Looks into the JSON schemas that clients send, which need not be valid."""

from typing import Any, Protocol


class Tool(Protocol):
    @property
    def parameters(self) -> dict[str, Any] | None:
        """A JSON schema for the arguments."""


def resolve(root: dict[str, Any], reference: object) -> dict[str, Any] | None:
    """The part of `root` that a local `$ref` names."""
    if not isinstance(reference, str) or reference.split("/")[0] != "#":
        return None
    target: Any = root
    for step in reference.split("/")[1:]:
        target = target.get(step) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else None


def is_circular(root: dict[str, Any]) -> bool:
    """Whether every way into the schema only leads round to a reference again."""
    waiting: list[Any] = [root]
    seen = set()
    while waiting:
        schema = waiting.pop()
        if not isinstance(schema, dict):
            return False
        if id(schema) not in seen:
            seen.add(id(schema))
            target = resolve(root, schema.get("$ref"))
            ways = [target] if target else schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
            if not (ways and isinstance(ways, list)):
                return False
            waiting += ways
    return True
