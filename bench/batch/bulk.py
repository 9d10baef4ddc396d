"""The source of bulk work."""

import asyncio
import json
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final

from openai import AsyncOpenAI

from bench.routing.chats import words

_ROUTE: Final = "/v1/chat/completions"


@asynccontextmanager
async def bulk_work(url: str, lines: int, prompt_tokens: int) -> AsyncIterator[None]:
    """A batch that is under way for all of the block."""
    chance = random.Random("bulk")
    content = "\n".join(_line(number, chance, prompt_tokens) for number in range(lines)).encode()
    async with AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:
        file = await client.files.create(file=("bulk.jsonl", content), purpose="batch")
        batch = await client.batches.create(input_file_id=file.id, endpoint=_ROUTE, completion_window="24h")
        while (await client.batches.retrieve(batch.id)).status == "validating":
            await asyncio.sleep(0.2)
        yield
        batch = await client.batches.retrieve(batch.id)
        counts = batch.request_counts
        if batch.status != "in_progress" or counts is None or counts.failed or not counts.completed:
            raise RuntimeError(f"The batch did not run as it should: {batch}")


def _line(number: int, chance: random.Random, prompt_tokens: int) -> str:
    messages = [{"role": "user", "content": words(chance, prompt_tokens)}]
    body = {"model": "smol", "messages": messages, "max_tokens": chance.randint(100, 300)}
    return json.dumps({"custom_id": str(number), "method": "POST", "url": _ROUTE, "body": body})
