"""The source of bulk work."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx

from bench.routing.chats import words

_AT_ONCE = 128


@asynccontextmanager
async def bulk_work(url: str, prompt_tokens: int) -> AsyncIterator[None]:
    """More than the workers can finish, for as long as the block lasts."""
    chance = random.Random("bulk")

    async def keep_asking() -> None:
        async with httpx.AsyncClient(base_url=url, timeout=None, trust_env=False, verify=False) as client:
            while True:
                body = _chat(chance, prompt_tokens) | {"service_tier": "flex"}
                (await client.post("/v1/chat/completions", json=body)).raise_for_status()

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(keep_asking()) for _ in range(_AT_ONCE)]
        yield
        for task in tasks:
            task.cancel()


def _chat(chance: random.Random, prompt_tokens: int) -> dict[str, Any]:
    messages = [{"role": "user", "content": words(chance, prompt_tokens)}]
    return {"model": "smol", "messages": messages, "max_tokens": chance.randint(100, 300)}
