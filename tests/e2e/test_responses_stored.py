import asyncio
import random

import nats
import openai
import pytest
from openai.types.responses import ResponseItemList

from tests.support.responses import WEATHER, create, http, post, stream, summary
from tests.support.tool_model import call, script

THOUGHT = "<think>Hm.</think>Yes."


@pytest.fixture
def urls(agent_cluster):
    return [frontend.url for frontend in agent_cluster.frontends]


def listed(url, id, **query):
    reply = http.get(f"{url}/v1/responses/{id}/input_items", params=query)
    ResponseItemList.model_validate_json(reply.text, strict=True)
    return reply.json()


def test_another_frontend_goes_on_with_the_history_but_not_the_instructions(urls):
    question = {"role": "user", "content": script(f"<think>Hm.</think>{call(city='Paris')}")}
    first = stream(urls[0], input=[question], instructions="Be brief.", tools=[WEATHER])[-1]["response"]
    result = {
        "type": "function_call_output",
        "call_id": first["output"][1]["call_id"],
        "output": script("Ok"),
    }
    references = [{"type": "item_reference", "id": item["id"]} for item in first["output"]]
    answers = [
        create(urls[1], input=[result], previous_response_id=first["id"]),
        create(urls[1], input=[question, *first["output"], result]),
        create(urls[1], input=[question, *references, result]),
    ]
    assert len({answer["usage"]["input_tokens"] for answer in answers}) == 1
    for answer in answers:
        kinds = [item["type"] for item in listed(urls[0], answer["id"], order="asc")["data"]]
        assert kinds == ["message", "reasoning", "function_call", "function_call_output"]


async def stored_bytes(cluster):
    client = await nats.connect(cluster.nats_url)
    try:
        return (await client.jetstream().stream_info("tokenbus_responses")).state.bytes
    finally:
        await client.close()


@pytest.mark.parametrize("resends", [False, True], ids=["previous_response_id", "whole history"])
def test_each_turn_takes_the_same_space_however_long_the_conversation(agent_cluster, urls, resends):
    items, previous, sizes = [], None, []
    for turn in range(10):
        question = {"role": "user", "content": random.Random(turn).randbytes(150).hex() + script(THOUGHT)}
        items.append(question)
        body = {"input": items} if resends else {"input": [question], "previous_response_id": previous}
        response = create(urls[turn % 2], reasoning={"summary": "auto"}, **body)
        items, previous = items + response["output"], response["id"]
        sizes.append(asyncio.run(stored_bytes(agent_cluster)))
    assert sizes[9] - sizes[8] < 1.1 * (sizes[1] - sizes[0])
    assert list(map(summary, listed(urls[0], previous, order="asc", limit=100)["data"]))[::3] == [
        ("message", item["content"]) for item in items[::3]
    ]


def test_resent_history_that_was_edited_is_stored_as_sent(urls):
    first = create(urls[0], input=script("One."))
    edited = [{"role": "user", "content": "Edited"}, *first["output"], {"role": "user", "content": "Next"}]
    id = create(urls[0], input=edited, max_output_tokens=1)["id"]
    assert [summary(item)[1] for item in listed(urls[1], id)["data"]] == ["Next", "One.", "Edited"]


def test_sdk_pages_through_input_items_even_if_their_ids_repeat(urls):
    texts = [f"line {number}" for number in range(7)]
    items = [{"role": "user", "content": text, "id": "same"} for text in texts]
    id = create(urls[0], input=items, max_output_tokens=1)["id"]
    with openai.OpenAI(base_url=urls[1], api_key="none") as client:
        for order, expected in (("asc", texts), ("desc", texts[::-1])):
            pages = client.responses.input_items.list(id, limit=3, order=order)
            assert len(pages.data) == 3
            assert [item.content[0].text for item in pages] == expected


def test_deleted_response_is_gone_but_its_conversation_goes_on(urls):
    first = create(urls[0], input=script("One."))
    second = create(urls[0], input=script("Two."), previous_response_id=first["id"])
    assert http.delete(f"{urls[1]}/v1/responses/{first['id']}").json()["deleted"] is True
    for method, tail in (("GET", ""), ("DELETE", ""), ("GET", "/input_items")):
        assert http.request(method, f"{urls[0]}/v1/responses/{first['id']}{tail}").status_code == 404
    assert post(urls[0], input=[{"id": first["output"][0]["id"]}]).json()["error"]["code"] == "item_not_found"
    third = create(urls[0], input=script("Three."), previous_response_id=second["id"])
    texts = [summary(item)[1] for item in listed(urls[1], third["id"], order="asc")["data"]]
    assert texts == [script("One."), "One.", script("Two."), "Two.", script("Three.")]


def test_store_false_stores_nothing(urls):
    response = create(urls[0], input=script("Hi."), store=False)
    assert response["store"] is False
    assert http.get(f"{urls[0]}/v1/responses/{response['id']}").status_code == 404


@pytest.mark.parametrize("id", ["resp_0", "*", ">", "a b.c", "é" * 2000], ids=lambda id: id[:6])
def test_unknown_id_is_not_found(urls, id):
    assert http.get(f"{urls[0]}/v1/responses/{id}").status_code == 404
    reply = post(urls[0], input="Hi", previous_response_id=id, stream=True)
    error = reply.json()["error"]
    assert (reply.status_code, error["param"]) == (404, "previous_response_id")
    assert error["code"] == "previous_response_not_found"


@pytest.mark.parametrize(
    ("method", "path", "field"),
    [
        ("GET", "?stream=true", "stream"),
        ("GET", "/input_items?limit=0", "limit"),
        ("GET", "/input_items?order=up", "order"),
        ("POST", "/cancel", None),
    ],
)
def test_what_cannot_be_done_is_refused(urls, method, path, field):
    id = create(urls[0], input=script("Hi."))["id"]
    reply = http.request(method, f"{urls[0]}/v1/responses/{id}{path}")
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, field)


def test_without_jetstream_stateless_use_works_and_the_rest_says_why_not(sim_cluster):
    url, body = sim_cluster.url, {"model": "smol", "input": script("Hi.")}
    assert create(url, **body)["store"] is False
    assert {event["response"]["store"] for event in stream(url, **body) if "response" in event} == {False}
    for reply in (
        post(url, **body, stream=True, store=True),
        post(url, **body, stream=True, previous_response_id="resp_1"),
        http.get(f"{url}/v1/responses/resp_1"),
    ):
        assert reply.status_code == 400
        assert "without JetStream" in reply.json()["error"]["message"]
