"""What it costs to build, or to refuse, a prompt."""

import asyncio
import json

import httpx
import pytest

from tests.support.costs import MB, cost_to
from tests.support.keys import bearer
from tests.support.processes import DEADLINE_SECONDS

WORDS = "the quick brown foxes jumped over it. "
QUESTION = {"role": "user", "content": "Go on"}


def text(size):
    return WORDS * (size // len(WORDS))


def post(site, path, **body):
    body = {"model": "agent", "max_tokens": 1, **body}
    return httpx.post(site.url + path, json=body, headers=bearer("noisy"), timeout=DEADLINE_SECONDS)


def tool(number, size):
    return {"type": "function", "function": {"name": f"f{number}", "description": text(size)}}


TOO_LONG = {
    "assistant turn": lambda size: {
        "messages": [QUESTION, {"role": "assistant", "content": text(size)}, QUESTION]
    },
    "tool list": lambda size: {"messages": [QUESTION], "tools": [tool(at, size // 100) for at in range(100)]},
    "user text": lambda size: {"messages": [{"role": "user", "content": text(size)}]},
}


@pytest.mark.parametrize("kind", TOO_LONG)
def test_megabytes_past_the_context_cost_little_more_than_their_bytes(site, kind):
    with cost_to(site.frontend) as just_past:
        assert post(site, "/v1/chat/completions", **TOO_LONG[kind](700_000)).status_code == 400
    with cost_to(site.frontend) as cost:
        reply = post(site, "/v1/chat/completions", **TOO_LONG[kind](10 * MB))
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "context_length_exceeded")
    assert cost.added_bytes < 100 * MB
    # Fifteen times the text.
    assert cost.cpu_seconds < 5 * just_past.cpu_seconds


@pytest.mark.parametrize(
    "body",
    [
        {"prompt": [[500] * 8000] * 32, "n": 128},
        {"prompt": [500] * 100_000, "n": 16, "echo": True, "logprobs": 20},
    ],
    ids=["copies for choices", "scored prompts"],
)
def test_what_would_multiply_past_the_budget_is_refused_before_a_worker_sees_it(site, body):
    body = body | {"allowed_token_ids": list(range(1000)), "stop": [f"{at:0999}" for at in range(200)]}
    with cost_to(site.frontend) as cost, cost_to(site.worker) as workers:
        reply = post(site, "/v1/completions", **body)
    assert (reply.status_code, reply.json()["error"]["code"]) == (413, "request_too_large")
    assert (cost.added_bytes < 60 * MB, workers.added_bytes < 5 * MB) == (True, True)


async def test_a_small_stored_response_passes_another_keys_72_long_prompts(site):
    """Judged by the frontend's CPU time while it waits, against that of all the prompts."""
    async with httpx.AsyncClient(base_url=site.url, timeout=DEADLINE_SECONDS) as client:
        bodies = [json.dumps({"model": "agent", "prompt": f"{at} {text(110_000)}"}) for at in range(72)]
        with cost_to(site.frontend) as flood:
            sent = [client.post("/tokenize", content=body, headers=bearer("noisy")) for body in bodies]
            noisy = [asyncio.create_task(each) for each in sent]
            await asyncio.wait(noisy, return_when=asyncio.FIRST_COMPLETED)
            with cost_to(site.frontend) as wait:
                body = {"model": "agent", "input": "Hi", "max_output_tokens": 1, "store": True}
                light = await client.post("/v1/responses", json=body, headers=bearer("light"))
            statuses = {reply.status_code for reply in await asyncio.gather(*noisy)}
    assert (light.json()["store"], statuses) == (True, {200})
    assert wait.cpu_seconds < flood.cpu_seconds / 3
