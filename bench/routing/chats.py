"""Multi-turn chats, each turn through a frontend chosen by chance."""

import asyncio
import json
import random
import time
from dataclasses import dataclass, field

import httpx

# Each is one token.
_WORDS = ["time", "year", "way", "day", "man", "world", "life", "hand", "part", "child", "eye", "place"]

Chat = list[dict[str, str]]


def words(chance: random.Random, count: int) -> str:
    return " ".join(chance.choices(_WORDS, k=count))


def new_chats(count: int, system_tokens: int, seed: int = 0) -> list[Chat]:
    system = words(random.Random(seed), system_tokens)
    return [[{"role": "system", "content": system}] for _ in range(count)]


@dataclass
class Tally:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    first_token_seconds: list[float] = field(default_factory=list)

    @property
    def hit_rate(self) -> float:
        return self.cached_tokens / self.prompt_tokens


@dataclass(frozen=True)
class Talk:
    urls: list[str]
    model: str
    # Each run has its own, and so starts cold.
    salt: str
    turns: int
    turn_tokens: int
    at_once: int

    async def run(self, chats: list[Chat]) -> Tally:
        """Adds the turns to `chats`."""
        tally, waiting = Tally(), iter(enumerate(chats))

        async def user() -> None:
            # No certificates to load: a client for each user is cheaper than one shared pool.
            async with httpx.AsyncClient(timeout=120, trust_env=False, verify=False) as client:
                for number, chat in waiting:
                    chance = random.Random(f"{number} {len(chat)}")
                    for _ in range(self.turns):
                        chat.append({"role": "user", "content": words(chance, self.turn_tokens)})
                        answer = await self._ask(client, chat, chance, tally)
                        chat.append({"role": "assistant", "content": answer})

        await asyncio.gather(*(user() for _ in range(self.at_once)))
        return tally

    async def _ask(self, client: httpx.AsyncClient, chat: Chat, chance: random.Random, tally: Tally) -> str:
        body = {
            "model": self.model,
            "messages": chat,
            "max_tokens": chance.randint(4, 12),
            "cache_salt": self.salt,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        # One draw, however many frontends there are, so that every run has the same chats.
        url = self.urls[int(chance.random() * len(self.urls))]
        answer, usage, started = "", None, time.monotonic()
        async with client.stream("POST", f"{url}/v1/chat/completions", json=body) as reply:
            async for line in reply.raise_for_status().aiter_lines():
                if not line.startswith("data: {"):
                    continue
                chunk = json.loads(line.removeprefix("data: "))
                usage = chunk.get("usage")
                text = "".join(choice["delta"].get("content") or "" for choice in chunk["choices"])
                if text and not answer:
                    tally.first_token_seconds.append(time.monotonic() - started)
                answer += text
        assert usage, "The stream ended without its usage"
        tally.prompt_tokens += usage["prompt_tokens"]
        tally.cached_tokens += usage["prompt_tokens_details"]["cached_tokens"]
        return answer
