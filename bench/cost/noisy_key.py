"""One key that sends the costliest legal requests, in a process of its own. It prints how they ended.

python -m bench.cost.noisy_key PORT SECONDS
"""

import asyncio
import contextlib
import gzip
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import orjson
import uvloop

from bench.cost.stacks import FAST_MODEL, MODEL, NOISY_KEY

_SEED = 1
_CLIENTS = 64
_LONGEST_PATIENCE_SECONDS = 8
# With all kinds at once, uploads would hold the key's share of memory, and little else would get through.
_KINDS_AT_ONCE = 4
_PAUSE_SECONDS = 0.2
_MB = 1_000_000
_CHAT, _COMPLETIONS = "/v1/chat/completions", "/v1/completions"


@dataclass(frozen=True)
class Nuisance:
    name: str
    path: str
    body: bytes
    manner: Literal["plain", "gzip", "never reads", "never finishes"] = "plain"


def nuisances(chance: random.Random) -> list[Nuisance]:
    """Each kind at a size that is large already, and at ten times that, which is near its limit."""
    words = " ".join(chance.choices(["the", "quick", "brown", "foxes", "jumped", "over", "it."], k=_MB // 4))
    return [each for scale in (1, 10) for each in _kinds(scale, (words * 30)[: 3 * _MB * scale])]


def _kinds(scale: int, text: str) -> list[Nuisance]:
    question = {"role": "user", "content": "Go on"}
    tools = [
        {"type": "function", "function": {"name": f"f{each}", "description": text[: 25_000 * scale]}}
        for each in range(100)
    ]
    long_turn = _chat(question, {"role": "assistant", "content": text}, question)
    scored = {"prompt": "go", "logprobs": 20, "max_tokens": 800 * scale, "n": 20, "model": FAST_MODEL}
    echoed = {"prompt": text[: 10_000 * scale], "echo": True, "logprobs": 20, "n": 8, "model": FAST_MODEL}
    fitting = {"role": "user", "content": text[: 50_000 * scale]}
    return [
        Nuisance("long turn", _CHAT, long_turn),
        Nuisance("long turn, gzipped", _CHAT, gzip.compress(long_turn, 1), "gzip"),
        Nuisance("long question", _CHAT, _chat({"role": "user", "content": text + "🦩"})),
        Nuisance("long tools", _CHAT, _chat(question, tools=tools)),
        Nuisance("many turns", _CHAT, _chat(*[question] * 6000 * scale)),
        Nuisance("prompt that fits", _CHAT, _chat(fitting, model=FAST_MODEL)),
        Nuisance("many prompts", _COMPLETIONS, _json(prompt=[[500] * 50 * scale] * 2048, model=FAST_MODEL)),
        Nuisance("many choices", _COMPLETIONS, _json(prompt="go", n=128, max_tokens=100 * scale)),
        Nuisance("logprobs", _COMPLETIONS, _json(**scored)),
        Nuisance("echo", _COMPLETIONS, _json(**echoed)),
        Nuisance("tokenize", "/tokenize", _json(prompt=text[: 100_000 * scale])),
        Nuisance("unread stream", _COMPLETIONS, _json(**scored, stream=True), "never reads"),
        Nuisance("half an upload", _CHAT, long_turn, "never finishes"),
    ]


def _json(**fields: Any) -> bytes:
    return orjson.dumps({"model": MODEL, "max_tokens": 1, **fields})


def _chat(*messages: dict[str, str], **fields: Any) -> bytes:
    return _json(messages=messages, **fields)


async def _send(port: int, nuisance: Nuisance, patience: float) -> str:
    """The reply's status, or that it gave up first."""
    head = f"POST {nuisance.path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {NOISY_KEY}\r\n"
    head += f"connection: close\r\ncontent-length: {len(nuisance.body)}\r\n"
    head += "content-encoding: gzip\r\n" * (nuisance.manner == "gzip")
    body, outcome = memoryview(nuisance.body), "gave up"
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(head.encode() + b"\r\n")
    writer.write(body[:-1] if nuisance.manner == "never finishes" else body)
    try:
        async with asyncio.timeout(patience):
            outcome = (await reader.readuntil(b"\r\n")).split()[1].decode()
            if nuisance.manner == "never reads" and outcome == "200":
                await asyncio.Future()
            while await reader.read(_MB):
                pass
    except (ConnectionError, asyncio.IncompleteReadError):
        # A refusal of a body that is still being sent may be overtaken by the reset.
        return outcome if outcome != "gave up" else "reset"
    except TimeoutError:
        pass
    finally:
        writer.transport.abort()
    return outcome


async def _run(port: int, seconds: float) -> Counter[str]:
    mix, outcomes = nuisances(random.Random(_SEED)), Counter[str]()
    random.Random(_SEED).shuffle(mix)
    began = time.monotonic()

    async def client(chance: random.Random) -> None:
        while True:
            first = int((time.monotonic() - began) / seconds * len(mix))
            nuisance = mix[(first + chance.randrange(_KINDS_AT_ONCE)) % len(mix)]
            outcome = await _send(port, nuisance, chance.uniform(1, _LONGEST_PATIENCE_SECONDS))
            outcomes[f"{nuisance.name}: {outcome}"] += 1
            await asyncio.sleep(_PAUSE_SECONDS)

    print("Begun", flush=True)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await asyncio.gather(*[client(random.Random(_SEED + each)) for each in range(_CLIENTS)])
    return outcomes


if __name__ == "__main__":
    ended = uvloop.run(_run(int(sys.argv[1]), float(sys.argv[2])))
    print(orjson.dumps(ended, option=orjson.OPT_SORT_KEYS).decode())
