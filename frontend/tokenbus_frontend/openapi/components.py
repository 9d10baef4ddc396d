"""JSON schemas of the types that routes name, under names that read well in a generated client."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from tokenbus_frontend.pipeline.dialect import Json

_PREFIX = "#/components/schemas/"


class Components:
    def __init__(self, types: Iterable[Any]) -> None:
        listed = list(dict.fromkeys(types))
        references, schemas = msgspec.json.schema_components(listed, ref_template=_PREFIX + "{name}")
        text = msgspec.json.encode([references, schemas]).decode()
        # msgspec tells types of the same name apart by their modules. Their dialects are enough.
        for name in schemas:
            if folder := dialect_of(name):
                text = text.replace(f'{name}"', f'{dialect_title(folder)}{name.rpartition(".")[2]}"')
        references, self._schemas = msgspec.json.decode(text)
        self._references: dict[Any, Json] = dict(zip(listed, references, strict=True))
        for schema in self._schemas.values():
            # A docstring is for those who read the source.
            schema.pop("description", None)

    def reference(self, type: Any) -> Json:
        return self._references[type]

    def merged(self, structs: Iterable[Any]) -> Json:
        """One object with the fields of all, which tools show better than an `allOf`."""
        properties: Json = {}
        required: set[str] = set()
        for struct in structs:
            schema = self._schemas[self.reference(struct)["$ref"].removeprefix(_PREFIX)]
            properties |= schema["properties"]
            required |= set(schema["required"])
        return {"type": "object", "properties": properties, "required": sorted(required)}

    def add(self, name: str, schema: Json) -> Json:
        self._schemas[name] = schema
        return {"$ref": _PREFIX + name}

    def used_by(self, root: Json) -> Json:
        used: Json = {}
        waiting = [root]
        while waiting:
            for name in re.findall(_PREFIX + r"(\w+)", msgspec.json.encode(waiting.pop()).decode()):
                if name not in used:
                    used[name] = self._schemas[name]
                    waiting.append(used[name])
        return dict(sorted(used.items()))


def dialect_of(module: str) -> str:
    """Its folder under `dialects/`, if any."""
    return module.partition(".dialects.")[2].partition(".")[0]


def dialect_title(folder: str) -> str:
    """`common` holds OpenAI's shapes, which are the ones without a prefix."""
    return "" if folder in ("common", "openai") else folder.title()
