"""A request, rebuilt from its bytes, runs to its end in a process that has no HTTP server."""

import asyncio

import httpx
import pytest

from tests.support import tool_model
from tests.support.every_route import ALL_SPEAKERS, body_for, calls, carrying, objects_in
from tests.support.pictures import picture, url_of
from tests.support.sinks import MemorySink
from tokenbus_frontend.http.visit import Visit
from tokenbus_frontend.pipeline import Pipeline
from tokenbus_frontend.pipeline.serialised import rebuild, serialise
from tokenbus_frontend.pipeline.services import Services
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.server.routes import ROUTES
from tokenbus_frontend.settings import FrontendSettings

CHAT = "/v1/chat/completions"


@pytest.fixture
async def services(agent_cluster):
    services = Services(FrontendSettings(nats=agent_cluster.nats_url, expect_model=("agent",)))
    fleet = asyncio.create_task(services.fleet.run())
    yield services
    fleet.cancel()
    await services.fleet.bus.close()


def parse(path, body):
    [route] = [route for route in ROUTES if path in route.paths and route.method == "POST"]
    return route.parse(body)


async def run_rebuilt(services, path, body):
    call, pipeline, sink = parse(path, body), Pipeline(services, Visit(path)), MemorySink()
    if call.resolve:
        await call.resolve(pipeline)
    request = rebuild(serialise(call.request))
    assert request == call.request
    await pipeline.run(await pipeline.prepare(request), call.encoder, sink)
    assert sink.has_ended and sink.error is None
    return objects_in(sink.text)


async def test_every_route_gives_the_usage_that_it_gives_over_http(services, agent_cluster):
    for path, stream in calls([path for path, speaker in ALL_SPEAKERS.items() if speaker.usage]):
        body = body_for(agent_cluster.url, path, "[[[<think>Hm</think>Hello]]]", stream, model="agent")
        over_http = httpx.post(agent_cluster.url + path, **carrying(body), timeout=60).raise_for_status()
        usage = ALL_SPEAKERS[path].usage
        assert usage(await run_rebuilt(services, path, body)) == usage(objects_in(over_http.text)), path


async def test_a_chat_with_an_image_tools_and_sampling_gives_the_same_answer(services, agent_cluster):
    image = {"type": "image_url", "image_url": {"url": url_of(picture("red"))}}
    script = {"type": "text", "text": tool_model.script("<think>Hm</think>" + tool_model.call(city="Oslo"))}
    body = {
        "model": "agent",
        "messages": [{"role": "user", "content": [image, script]}],
        "tools": [{"type": "function", "function": {"name": "weather"}}],
        "logit_bias": {"5": 1},
        "return_token_ids": True,
    }
    [rebuilt] = await run_rebuilt(services, CHAT, body)
    over_http = httpx.post(agent_cluster.url + CHAT, json=body, timeout=60).json()
    assert rebuilt["prompt_token_ids"] == over_http["prompt_token_ids"]
    assert rebuilt["choices"][0]["token_ids"] == over_http["choices"][0]["token_ids"]
    [call] = rebuilt["choices"][0]["message"]["tool_calls"]
    assert call["function"] == {"name": "weather", "arguments": '{"city": "Oslo"}'}


def test_an_image_that_is_still_to_be_fetched_keeps_its_address():
    image = {"type": "image_url", "image_url": {"url": "http://127.0.0.1/a.png"}}
    request = parse(CHAT, {"messages": [{"role": "user", "content": [image]}]}).request
    assert rebuild(serialise(request)).prompts[0].messages[0].parts[0].url == "http://127.0.0.1/a.png"


async def test_preparing_leaves_the_request_as_it_can_be_run_again(services):
    visit = Visit(CHAT)
    visit.owner = "alice"
    request = parse("/v1/completions", {"model": "agent", "prompt": "Hi", "cache_salt": "s"}).request
    before = serialise(request)
    prepared = await Pipeline(services, visit).prepare(request)
    assert (prepared.request.cache_salt, serialise(request)) == ("5:alices", before)


async def test_a_refusal_is_raised_in_the_dialects_spelling(services):
    body = {"model": "agent", "messages": [{"role": "user", "content": "Hi"}], "max_completion_tokens": -1}
    with pytest.raises(ApiError, match="`max_completion_tokens` must be from 0"):
        await run_rebuilt(services, CHAT, body)


async def test_a_beam_search_gives_the_same_beams(services, agent_cluster):
    body = {"model": "agent", "prompt": "Hi", "use_beam_search": True, "n": 2, "length_penalty": 2}
    [rebuilt] = await run_rebuilt(services, "/v1/completions", body)
    over_http = httpx.post(f"{agent_cluster.url}/v1/completions", json=body, timeout=60).json()
    assert rebuilt["choices"] == over_http["choices"]
