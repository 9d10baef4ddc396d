"""Any history that is legal in its API, our own replies included, is served on every kind of template."""

import functools
import random

import httpx
import pytest
from anthropic.types.beta import BetaContentBlockParam, BetaMessageParam
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam

from tests.frontend.prompt.small_models import builder_of
from tests.support.legal_values import kinds_of, legal
from tests.support.picky_templates import TEMPLATES
from tests.support.tool_model import WEATHER_SCHEMA, call, script
from tokenbus_frontend.server.routes import ROUTES

HISTORIES = 60
FUNCTION = {"name": "weather", "parameters": WEATHER_SCHEMA}
SCRIPT = script(f"<think>Hm 🦩</think>Wait.{call(city='Oslo')}\n{call(city='Rome')}")


def plain_turn(chance):
    """Ollama's and Cohere's SDKs have classes, not typed dictionaries."""
    calls = [{"id": id, "function": {"name": "weather", "arguments": {"city": id}}} for id in "ab"]
    turn = {
        "role": chance.choice(["system", "user", "assistant", "tool"]),
        "content": chance.choice(["", "x"]),
    }
    extra = {
        "assistant": {"tool_calls": calls[: chance.randint(0, 2)]},
        "tool": {"tool_call_id": chance.choice("abc")},
    }
    return turn | extra.get(turn["role"], {})


def ollama_turn(chance):
    return plain_turn(chance) | {"images": chance.choice([[], ["QUJD"], [""]])}


def responses_item(chance):
    item = legal(ResponseInputItemParam, chance)
    # A reference is looked up in the store, and is not history itself.
    is_reference = item.keys() <= {"id", "type"} and item.get("type") in (None, "item_reference")
    return responses_item(chance) if is_reference else item


def anthropic_turn(chance):
    turn = legal(BetaMessageParam, chance)
    blocks = [legal(BetaContentBlockParam, chance) for _ in range(chance.randint(1, 3))]
    return turn | {"content": blocks}


# By path: a random turn, the request's other fields, and the turns that a reply adds to the history.
APIS = {
    "/v1/chat/completions": (
        functools.partial(legal, ChatCompletionMessageParam),
        lambda limit: {"max_tokens": limit, "tools": [{"type": "function", "function": FUNCTION}]},
        lambda reply: [reply["choices"][0]["message"]],
    ),
    "/v1/responses": (
        responses_item,
        lambda limit: {
            "max_output_tokens": limit,
            "store": False,
            "tools": [{"type": "function", **FUNCTION}],
        },
        lambda reply: reply["output"],
    ),
    "/v1/messages": (
        anthropic_turn,
        lambda limit: {"max_tokens": limit, "tools": [{"name": "weather", "input_schema": WEATHER_SCHEMA}]},
        lambda reply: [{"role": "assistant", "content": reply["content"]}],
    ),
    "/api/chat": (
        ollama_turn,
        lambda limit: {
            "options": {"num_predict": limit},
            "tools": [{"type": "function", "function": FUNCTION}],
        },
        lambda reply: [reply["message"]],
    ),
    "/v2/chat": (
        plain_turn,
        lambda limit: {"max_tokens": limit, "tools": [{"type": "function", "function": FUNCTION}]},
        lambda reply: [reply["message"]],
    ),
}


def said(role, text):
    return {"role": role, "content": text}


def body_of(path, turns):
    return {"model": "agent", "stream": False, "input" if "responses" in path else "messages": turns}


@pytest.fixture(scope="module", params=APIS)
def histories(request, agent_cluster):
    """Among the random turns are our own replies, cut at every fourth token."""
    path, chance = request.param, random.Random(1)
    random_turn, fields, turns_of = APIS[path]
    with httpx.Client(base_url=agent_cluster.url, timeout=120) as client:
        bodies = [body_of(path, [said("user", SCRIPT)]) | fields(limit) for limit in range(1, 80, 4)]
        emitted = [turns_of(client.post(path, json=body).raise_for_status().json()) for body in bodies]

    def history():
        runs = [
            chance.choice(emitted) if chance.random() < 0.3 else [random_turn(chance)]
            for _ in range(chance.randint(1, 7))
        ]
        return [turn for run in runs for turn in run] + [said("user", "Go on")]

    return path, [history() for _ in range(HISTORIES)]


def prompt_for(builder, path, turns):
    [route] = [route for route in ROUTES if path in route.paths and hasattr(route, "parse")]
    return builder.build(route.parse(body_of(path, turns)).request.prompts[0])


@pytest.mark.parametrize("template", TEMPLATES)
def test_it_is_served_and_the_next_turn_begins_the_same_way(histories, template):
    (path, all_turns), builder, repaired = histories, builder_of(TEMPLATES[template]), 0
    for turns in all_turns:
        prompt = prompt_for(builder, path, turns)
        assert prompt.text.endswith("Go on;assistant:"), turns
        following = prompt_for(builder, path, [*turns, said("assistant", "Done"), said("user", "Thanks")])
        assert following.text.startswith(prompt.text), turns
        repaired += bool(prompt.repairs)
    assert repaired


def test_it_is_served_over_http_by_a_model_that_reads_images(histories, agent_cluster):
    path, all_turns = histories
    with httpx.Client(base_url=agent_cluster.url, timeout=120) as client:
        for turns in all_turns:
            response = client.post(path, json=body_of(path, turns) | APIS[path][1](1))
            assert response.status_code == 200, (response.text, turns)


@pytest.mark.parametrize(
    ("path", "shape", "as_turn"),
    [
        ("/v1/responses", ResponseInputItemParam, lambda item: item),
        ("/v1/messages", BetaContentBlockParam, lambda block: said("user", [block])),
        ("/v1/messages", BetaContentBlockParam, lambda block: said("assistant", [block])),
    ],
)
def test_each_kind_of_item_and_block_is_served(path, shape, as_turn):
    chance, builder = random.Random(1), builder_of(TEMPLATES["takes anything"])
    for kind in kinds_of(shape) * 10:
        turns = [as_turn(legal(kind, chance)), said("user", "Go on")]
        assert prompt_for(builder, path, turns).text.endswith("Go on;assistant:")
