"""The mix of requests: every route that generates text, with each feature that a failover could damage."""

import itertools
import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tests.support.tool_model import WEATHER_SCHEMA, call, script

Json = dict[str, Any]

MODEL = "agent"
_STOP = " halt right here"
# The false starts of the stop string keep text held back at many of the moments when a fault can strike.
_WORDS = ("the", "river", "runs", "north", "slowly", "naïve", "鱻魚", "🦜", "привет", "halt right now")
_ANSWERS = ("words", "multi-byte", "reasoning", "calls", "stop")
_FUNCTION = {"name": "weather", "parameters": WEATHER_SCHEMA}
_TOOL = {"type": "function", "function": _FUNCTION}


@dataclass(frozen=True)
class Case:
    path: str
    body: bytes
    stream: bool
    has_one_choice: bool
    media_type: str = "application/json"


@dataclass(frozen=True)
class _Wish:
    """A request before it is spelled in a dialect."""

    prompt: str
    limit: int
    n: int
    logprobs: bool
    stops: list[str]
    has_tools: bool

    @property
    def messages(self) -> list[Json]:
        return [{"role": "user", "content": self.prompt}]

    def tools(self, tool: Json) -> list[Json]:
        return [tool] if self.has_tools else []


def _openai(wish: _Wish) -> Json:
    return {"max_tokens": wish.limit, "n": wish.n, "stop": wish.stops, "return_token_ids": wish.limit % 2 > 0}


def _chat(wish: _Wish) -> Json:
    logprobs = {"logprobs": True, "top_logprobs": 2} if wish.logprobs else {}
    return {**_openai(wish), **logprobs, "messages": wish.messages, "tools": wish.tools(_TOOL)}


def _batch(wish: _Wish) -> Json:
    return {**_chat(wish), "messages": [wish.messages, [{"role": "user", "content": "And another"}]]}


def _completions(wish: _Wish) -> Json:
    logprobs = {"logprobs": 2, "echo": wish.n == 1} if wish.logprobs else {}
    return {**_openai(wish), **logprobs, "prompt": wish.prompt}


def _responses(wish: _Wish) -> Json:
    return {
        "input": wish.messages,
        "max_output_tokens": wish.limit,
        "top_logprobs": 2 * wish.logprobs,
        "tools": wish.tools({"type": "function", **_FUNCTION}),
        "store": wish.n == 1,
    }


def _anthropic(wish: _Wish) -> Json:
    tools = wish.tools({"name": "weather", "input_schema": WEATHER_SCHEMA})
    return {"messages": wish.messages, "max_tokens": wish.limit, "stop_sequences": wish.stops, "tools": tools}


def _ollama(wish: _Wish) -> Json:
    return {"options": {"num_predict": wish.limit, "stop": wish.stops}, "logprobs": wish.logprobs}


def _cohere(wish: _Wish) -> Json:
    return {**_anthropic(wish), "tools": wish.tools(_TOOL), "logprobs": wish.logprobs}


def _tokens(wish: _Wish) -> Json:
    sampling = {"max_tokens": wish.limit, "n": wish.n, "logprobs": 2 if wish.logprobs else None}
    return {"token_ids": [1000 + byte for byte in wish.prompt.encode()[:40]], "sampling_params": sampling}


ROUTES: dict[str, Callable[[_Wish], Json]] = {
    "/v1/chat/completions": _chat,
    "/v1/chat/completions/batch": _batch,
    "/v1/completions": _completions,
    "/v1/responses": _responses,
    "/v1/messages": _anthropic,
    "/api/chat": lambda wish: {**_ollama(wish), "messages": wish.messages, "tools": wish.tools(_TOOL)},
    "/api/generate": lambda wish: {**_ollama(wish), "prompt": wish.prompt},
    "/v2/chat": _cohere,
    "/inference/v1/generate": _tokens,
}


def make_cases(chance: random.Random, variants: int, adapters: Sequence[str] = ()) -> list[Case]:
    """So many variants of each route and kind of answer, streamed and not, for the model and its adapters."""
    combinations = itertools.product(range(variants), ROUTES, _ANSWERS, (True, False))
    models = zip(itertools.cycle([MODEL, *adapters]), combinations)
    return [_case(chance, model, path, answer, stream) for model, (_, path, answer, stream) in models]


def endless_case() -> Case:
    body = {"model": MODEL, "prompt": "Go on", "max_tokens": 8000, "stream": True}
    return Case("/v1/completions", json.dumps(body).encode(), stream=True, has_one_choice=True)


def _case(chance: random.Random, model: str, path: str, answer: str, stream: bool) -> Case:
    wish = _Wish(
        prompt=_prompt(chance, answer),
        limit=chance.randint(20, 70) if answer == "words" else chance.randint(60, 120),
        n=chance.choice((1, 1, 1, 2, 3)),
        logprobs=chance.random() < 0.3,
        stops=[_STOP] if answer == "stop" else [],
        has_tools=answer == "calls",
    )
    body = {"model": model, "stream": stream, **ROUTES[path](wish)}
    n = body.get("sampling_params", body).get("n")
    if stream and n:
        body["stream_options"] = {"include_usage": True}
    return Case(path, json.dumps(body).encode(), stream, n in (None, 1) and not path.endswith("/batch"))


def _prompt(chance: random.Random, answer: str) -> str:
    def words(most: int) -> str:
        return " ".join(chance.choices(_WORDS, k=chance.randint(most // 2, most)))

    match answer:
        case "words":
            return f"Tell me about {words(10)}"
        case "reasoning":
            return str(script(f"<think>{words(10)}</think>\n\n{words(10)}"))
        case "calls":
            calls = "\n".join(call(city=city) for city in chance.sample(_WORDS, chance.randint(1, 2)))
            return str(script(f"<think>{words(2)}</think>{calls}"))
        case "stop":
            return str(script(f"{words(18)}{_STOP} {words(4)}"))
    return str(script(words(20)))
