"""Meters a template as it runs. Some look through all messages for each one, or indent deep JSON."""

import json
import sys
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

from jinja2 import Environment, nodes, pass_context
from jinja2.runtime import Context

from tokenbus_frontend.request.meter import spend

# Shared by all renders, since it only makes most steps cheap.
_IS_CHECKED = cycle([True] + [False] * 15)
_PIECES_AT_ONCE = 256
_UNMETERED_CHARACTERS = 64 * 1024


def meter_template(tree: nodes.Template, environment: Environment) -> None:
    compact = environment.filters["tojson"]

    def to_json(
        value: Any, ensure_ascii: bool = False, indent: Any = None, *more: Any, **options: Any
    ) -> Any:
        if indent is None:
            spend()
            return compact(value, ensure_ascii, None, *more, **options)
        options.update(zip(("separators", "sort_keys"), more, strict=False))
        return joined(json.JSONEncoder(ensure_ascii=ensure_ascii, indent=indent, **options).iterencode(value))

    environment.filters.update(tojson=to_json, metered_step=_step)
    for loop in list(tree.find_all(nodes.For)):
        step = nodes.Filter(nodes.Const(None), "metered_step", [], [], None, None)
        loop.body.insert(0, nodes.ExprStmt(step).set_lineno(loop.lineno))
    tree.set_environment(environment)


# Jinja would otherwise call it once, as it compiles.
@pass_context
def _step(context: Context, _: None) -> None:
    if next(_IS_CHECKED):
        spend()


def joined(pieces: Iterator[str]) -> str:
    """Charged for two copies: the pieces and the whole, or later the whole with and without signatures."""
    parts: list[str] = []
    while batch := list(islice(pieces, _PIECES_AT_ONCE)):
        length = sum(map(len, batch))
        if not parts and len(batch) < _PIECES_AT_ONCE and length < _UNMETERED_CHARACTERS:
            return "".join(batch)
        spend(2 * length)
        parts.append("".join(batch))
    # One wide character widens them all.
    if widest := max((sys.getsizeof(part) // len(part) for part in parts if not part.isascii()), default=0):
        spend(2 * (min(widest, 4) - 1) * sum(map(len, parts)))
    return "".join(parts)
