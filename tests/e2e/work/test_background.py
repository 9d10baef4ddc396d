"""Background responses, as the openai SDK uses them."""

import json
from itertools import islice

import httpx
import openai
import pytest

from tests.support import responses, tool_model
from tests.support.keys import bearer
from tests.support.pictures import picture, url_of
from tests.support.processes import wait_until
from tests.support.responses import WEATHER, comparable, events_of
from tests.support.work import (
    as_dicts,
    client_of,
    ended_response,
    holder_of,
    report_of,
    resumed_events,
    spent_by,
)

BUSY = tool_model.script("<think>Hm, né.</think>I will look. 🙂" + tool_model.call(city="Oslo"))
REQUESTS = {
    "a tool call": {"input": BUSY, "tools": [WEATHER], "reasoning": {"summary": "auto"}},
    "logprobs": {"input": "Hi", "max_output_tokens": 300, "top_logprobs": 20, "temperature": 0},
    "a stop string": {"input": tool_model.script("One two STOP three"), "stop": ["o STOP"]},
    "no text": {"input": tool_model.script("")},
    "a long request": {"input": BUSY, "metadata": {"padding": "x" * 300_000}},
}
LONG = {"model": "m", "input": "Go on", "max_output_tokens": 800, "temperature": 0}
ENDLESS = {"model": "m", "input": "Go on", "max_output_tokens": 8000, "background": True}


def post(frontend, **body):
    reply = httpx.post(
        f"{frontend.url}/v1/responses", json={"model": "m", **body}, headers=bearer("free"), timeout=60
    )
    assert reply.status_code == 200, reply.text
    return reply


def events_in(reply):
    return events_of(reply.text.replace(": keep-alive\n\n", ""))


def essence(response):
    return comparable({name: response[name] for name in ("status", "output", "usage", "incomplete_details")})


@pytest.mark.parametrize("body", REQUESTS.values(), ids=REQUESTS)
def test_it_gives_what_an_ordinary_request_does_to_every_reader_on_every_frontend(site, body):
    first, second = site.frontends
    events = events_in(post(first, **body, background=True, stream=True))
    final = events[-1]["response"]
    assert [each["type"].removeprefix("response.") for each in events[:3]] == [
        "created",
        "queued",
        "in_progress",
    ]
    assert essence(final) == essence(post(first, **body).json())
    url = f"{second.url}/v1/responses/{final['id']}"
    assert httpx.get(url, headers=bearer("free")).json() == final
    for after in {-1, 0, 3, len(events) // 2, len(events) - 2, len(events) - 1, 10**6}:
        query = {"stream": "true", "starting_after": after}
        rest = httpx.get(url, params=query, headers=bearer("free"), timeout=60).text
        assert [json.loads(line[6:]) for line in rest.split("\n") if line.startswith("data: {")] == events[
            after + 1 :
        ]


def test_it_is_polled_and_continued_as_any_stored_response(site):
    first, second = map(client_of, site.frontends)
    opening = first.responses.create(model="m", input="Hi", max_output_tokens=2)
    queued = first.responses.create(**LONG, previous_response_id=opening.id, background=True)
    assert (queued.status, queued.background, queued.output, queued.usage) == ("queued", True, [], None)
    wait_until(lambda: second.responses.retrieve(queued.id).status == "in_progress")
    items = second.responses.input_items.list(queued.id).data
    assert len(items) == 3
    done = ended_response(second, queued.id)
    assert (done.status, done.usage.output_tokens, done.background) == ("incomplete", 800, True)
    assert second.responses.input_items.list(queued.id).data == items
    later = first.responses.create(model="m", input="And?", previous_response_id=done.id, max_output_tokens=2)
    assert len(first.responses.input_items.list(later.id).data) == 5
    assert first.responses.cancel(done.id) == done


def test_the_sdks_stream_helper_resumes_it(site):
    first, second = map(client_of, site.frontends)
    id = first.responses.create(model="m", input=tool_model.script("One two three"), background=True).id
    with second.responses.stream(response_id=id, starting_after=5) as stream:
        assert next(iter(stream)).sequence_number == 6
        assert stream.get_final_response().output_text == "One two three"


def test_a_picture_is_stored_with_it(site):
    content = [
        {"type": "input_image", "image_url": url_of(picture("red"))},
        {"type": "input_text", "text": "What is it?"},
    ]
    body = {"input": [{"role": "user", "content": content}], "max_output_tokens": 9, "temperature": 0}
    events = events_in(post(site.frontend, **body, background=True, stream=True))
    assert essence(events[-1]["response"]) == essence(post(site.frontend, **body).json())


@pytest.mark.parametrize("fault", ["kill", "terminate"])
def test_a_stream_goes_on_from_another_frontend_when_its_own_ends(site, fault):
    undisturbed = client_of(site.frontend).responses.create(**LONG)
    before = spent_by(site, "killed")
    id = client_of(site.frontend, "killed").responses.create(**LONG, background=True).id
    victim = holder_of(site, "response")
    [survivor] = [each for each in site.frontends if each is not victim]
    with client_of(victim, "killed").responses.retrieve(id, stream=True) as stream:
        seen = list(islice(stream, 30))
        getattr(victim, fault)()
    seen = as_dicts(resumed_events(client_of(survivor, "killed"), seen))
    assert "".join(each.get("delta", "") for each in seen) == undisturbed.output_text
    assert essence(seen[-1]["response"]) == essence(undisturbed.to_dict())
    assert f"{id}: resumed" in survivor.log
    expected = (before[0] + 1, before[1] + undisturbed.usage.total_tokens)
    wait_until(lambda: spent_by(site, "killed") == expected, "one charge")
    victim.wait()


def test_a_frontend_that_was_frozen_changes_nothing_and_charges_nothing(site):
    """Sampled output differs between attempts here, so what the frozen one has would contradict the rest."""
    id = client_of(site.frontend, "frozen").responses.create(**LONG | {"temperature": 1}, background=True).id
    victim = holder_of(site, "response")
    [client] = [client_of(each, "frozen") for each in site.frontends if each is not victim]
    stream = client.responses.retrieve(id, stream=True)
    seen = as_dicts(islice(stream, 30))
    victim.freeze()
    try:
        seen += as_dicts(islice(stream, 500))
    finally:
        victim.thaw()
    seen += as_dicts(stream)
    victim.wait_for_log(f"{id}: left to another frontend")
    assert as_dicts(client_of(victim, "frozen").responses.retrieve(id, stream=True)) == seen
    final = client.responses.retrieve(id)
    assert final.output_text == "".join(each.get("delta", "") for each in seen)
    wait_until(lambda: spent_by(site, "frozen") == (1, final.usage.total_tokens), "one charge")
    records = [
        line for log in site.folder.glob("usage-*") for line in log.read_text().splitlines() if id in line
    ]
    assert [json.loads(each)["completion_tokens"] for each in records] == [800]


def test_a_cancelled_one_stops_its_worker_and_is_charged_for_what_it_got(site):
    """The key may have one request, which the response holds."""
    first, second = [client_of(each, "single") for each in site.frontends]
    id = first.responses.create(**ENDLESS).id
    stream = second.responses.retrieve(id, stream=True)
    list(islice(stream, 10))
    with pytest.raises(openai.RateLimitError):
        client_of(holder_of(site, "response"), "single").responses.create(model="m", input="Hi")
    assert [each.responses.cancel(id).status for each in (first, second)] == ["cancelled"] * 2
    *_, last = stream
    assert (last.type, last.response.status) == ("response.incomplete", "cancelled")
    wait_until(lambda: report_of(site, "status")["models"]["m"]["running"] == 0, "the worker to stop")
    wait_until(lambda: report_of(site, "status")["work"]["background_responses"] == 0, "the queue to empty")
    assert second.responses.retrieve(id).status == "cancelled"
    wait_until(lambda: 10 < spent_by(site, "single")[1] < 8000, "the charge")


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_one_that_is_cancelled_while_its_frontend_is_away_is_charged_once(site, fault):
    requests, tokens = spent_by(site, "killed")
    id = client_of(site.frontend, "killed").responses.create(**ENDLESS).id
    victim = holder_of(site, "response")
    [survivor] = [each for each in site.frontends if each is not victim]
    responses = client_of(survivor, "killed").responses
    with responses.retrieve(id, stream=True) as stream:
        list(islice(stream, 100))
    getattr(victim, fault)()
    responses.cancel(id)
    survivor.wait_for_log(f"{id}: cancelled")
    if fault == "freeze":
        victim.thaw()
        victim.wait_for_log(f"{id}: left to another frontend")
    wait_until(lambda: spent_by(site, "killed")[0] == requests + 1, "one charge")
    assert spent_by(site, "killed")[1] > tokens + 90


def test_a_running_one_shows_in_status_cannot_be_continued_and_can_be_deleted(site):
    client = client_of(site.frontend)
    id = client.responses.create(**ENDLESS).id
    assert report_of(site, "status")["work"]["background_responses"] == 1
    with pytest.raises(openai.BadRequestError, match="has not ended yet"):
        client.responses.create(model="m", input="And?", previous_response_id=id)
    client.responses.delete(id)
    wait_until(lambda: report_of(site, "status")["work"]["background_responses"] == 0, "the queue to empty")
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve(id)


def test_no_other_key_can_see_or_stop_it(site):
    own, other = client_of(site.frontend), client_of(site.frontend, "other").responses
    id = own.responses.create(**ENDLESS).id
    for call in (other.retrieve, other.cancel, other.delete, other.input_items.list):
        with pytest.raises(openai.NotFoundError):
            call(id)
    with pytest.raises(openai.NotFoundError):
        other.retrieve(id, stream=True)
    assert own.responses.cancel(id).status == "cancelled"


def test_what_the_engine_refuses_later_is_a_failed_response(site):
    content = [{"type": "input_image", "image_url": url_of(picture("red")[:60])}]
    body = {"input": [{"role": "user", "content": content}], "background": True, "stream": True}
    *_, notice, failed = events_in(post(site.frontend, **body))
    response = client_of(site.frontends[1]).responses.retrieve(failed["response"]["id"])
    assert (response.status, response.error.code) == ("failed", "invalid_prompt")
    assert response.error.message == notice["message"]
    assert "input[0].content[0]" in notice["message"]


@pytest.mark.parametrize(
    ("fields", "status", "field"),
    [
        ({"store": False}, 400, "store"),
        ({"model": "absent"}, 404, "model"),
        ({"input": "word " * 9000}, 400, "input"),
        ({"previous_response_id": "resp_absent"}, 404, "previous_response_id"),
    ],
)
def test_what_can_be_refused_at_once_is(agent_cluster, fields, status, field):
    reply = responses.post(agent_cluster.url, **{"input": "Hi", "background": True} | fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (status, field)


def test_without_jetstream_the_routes_say_what_is_missing(sim_cluster):
    client = client_of(sim_cluster.frontend)
    for call in (
        lambda: client.responses.create(model="smol", input="Hi", background=True),
        lambda: client.files.create(file=b"{}", purpose="batch"),
        lambda: client.batches.create(
            input_file_id="file-1", endpoint="/v1/responses", completion_window="24h"
        ),
        client.files.list,
        client.batches.list,
    ):
        with pytest.raises(openai.BadRequestError, match="Start it with --jetstream"):
            call()
    assert client.responses.create(model="smol", input="Hi", max_output_tokens=1).status == "incomplete"
    assert "work" not in report_of(sim_cluster, "status")
