"""Records as aligned columns."""

from collections.abc import Sequence
from typing import Any


def table(columns: Sequence[str], records: Sequence[dict[str, Any]]) -> str:
    rows = [[column.upper() for column in columns]]
    rows += [[str(record[column]) for column in columns] for record in records]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
