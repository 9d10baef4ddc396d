"""Unfolds a schema that `loosened` has cut down. Past a budget, a value may be anything."""

import json
import re
from typing import Any

from tokenbus_frontend.request.meter import spend
from tokenbus_protocol.formats.schemas import implied_types, listed

Schema = dict[str, Any]

_MOST_PARTS = 512
_DEEPEST = 6
# Each reference repeats its target. All of them together may add so many times the schema's size.
_MOST_GROWTH = 32
# Of the tags that are made of one branch.
_BRANCH_BYTES = 2048
_REFERENCE = re.compile(r'"\$ref": "#/\$defs/(\w+)"')


class Branches:
    def __init__(self, root: Schema) -> None:
        self._definitions: dict[str, Schema] = root.get("$defs", {})
        self._texts = {name: json.dumps(part) for name, part in self._definitions.items()}
        self._parts_left = _MOST_PARTS
        self._bytes_left = _MOST_GROWTH * len(json.dumps(root))

    def of(self, schema: Schema) -> list[Schema]:
        """With no reference, no `anyOf` and at most one type each."""
        found, waiting = [], [schema]
        while waiting:
            self._parts_left -= 1
            spend(_BRANCH_BYTES)
            part = waiting.pop()
            if self._parts_left < 0 and ("$ref" in part or "anyOf" in part):
                return [{}]
            if "$ref" in part:
                name = part["$ref"].rpartition("/")[2]
                if not self._may_repeat(name):
                    return [{}]
                waiting.append(self._definitions[name])
            elif "anyOf" in part and "properties" not in part:
                waiting += part["anyOf"]
            elif "const" in part or "enum" in part:
                choices = part.get("enum") or [part["const"]]
                spend(_BRANCH_BYTES * len(choices))
                found += [{"const": choice} for choice in choices]
            else:
                names = dict.fromkeys(listed(part.get("type")) or sorted(implied_types(part)))
                found += [part | {"type": name} for name in names] or [{}]
        return found

    def may_enter(self, depth: int) -> bool:
        """Whether the parts of a list or an object are still spelled out. Each level states them twice."""
        self._parts_left -= 2**depth
        return depth < _DEEPEST and self._parts_left > 0

    def standalone(self, schema: Schema) -> Schema:
        """With the definitions that it needs, and no others."""
        needed: dict[str, Schema] = {}
        waiting = _REFERENCE.findall(json.dumps(schema))
        while waiting:
            if (name := waiting.pop()) in self._definitions and name not in needed:
                needed[name] = {}
                if self._may_repeat(name):
                    needed[name] = self._definitions[name]
                    waiting += _REFERENCE.findall(self._texts[name])
        return schema | {"$defs": needed}

    def _may_repeat(self, name: str) -> bool:
        spend()
        self._bytes_left -= len(self._texts[name])
        return self._bytes_left >= 0
