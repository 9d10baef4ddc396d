"""`tokenbus usage`: a month's spending by day, key and model."""

import asyncio
import json
import re
from collections import Counter, defaultdict
from typing import Any

from msgspec.structs import asdict

from tokenbus.settings import UsageSettings
from tokenbus.table import table
from tokenbus_frontend.edge.bookkeeper import today
from tokenbus_frontend.edge.usage_book import month_of
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.store.usage import UsageStore
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.messages import UsagePage
from tokenbus_protocol.process.survey import connected


def run_usage(settings: UsageSettings) -> int:
    month = settings.month or month_of(today())
    if not re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", month):
        raise StartupError(f"--month takes a month such as 2030-01, not {month!r}")
    rows = _rows(asyncio.run(_read(settings, month)))
    if settings.json:
        print(json.dumps({"usage": rows}, indent=2))
    elif rows:
        print(table(list(rows[0]), rows))
    else:
        print(f"No usage in {month}. Frontends record it only with --api-keys.")
    return 0


async def _read(settings: UsageSettings, month: str) -> list[UsagePage]:
    async with connected(settings, "tokenbus usage") as bus:
        try:
            # By name, since a page that is rewritten meanwhile comes again.
            pages = UsageStore(bus).pages(month)
            return list({(page.frontend, page.day, page.number): page async for _, page in pages}.values())
        except ApiError as error:
            raise StartupError(error.message) from None


def _rows(pages: list[UsagePage]) -> list[dict[str, Any]]:
    totals: defaultdict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for page in pages:
        for key, models in page.used.items():
            for model, used in models.items():
                tokens = used.prompt_tokens + used.completion_tokens
                totals[page.day, key, model].update(asdict(used), total_tokens=tokens)
    return [
        {"day": day, "key": key, "model": model, **totals[day, key, model]}
        for day, key, model in sorted(totals)
    ]
