"""The Responses API's WebSocket mode, as its clients use it."""

import json

import httpx
import openai
import pytest
from websockets.exceptions import InvalidStatus

from tests.support.every_route import objects_in
from tests.support.sockets import create, open_socket, refusal, rest_of_turn, take_turn
from tests.support.tool_model import WEATHER_SCHEMA, call, script

TOOLS = [{"type": "function", "name": "weather", "parameters": WEATHER_SCHEMA}]
ASK = {"model": "agent", "store": False, "input": script("Hello")}
NOT_FOUND = (400, "previous_response_not_found")


@pytest.fixture
def socket(agent_cluster):
    with open_socket(agent_cluster.url) as socket:
        yield socket


def user(text):
    return {"role": "user", "content": text}


def tokens_over_http(cluster, input, **fields):
    body = {"model": "agent", "input": input, **fields}
    return httpx.post(f"{cluster.url}/v1/responses/input_tokens", json=body).json()["input_tokens"]


def after(response, **fields):
    return ASK | {"previous_response_id": response["id"]} | fields


def test_the_sdk_makes_a_tool_round_trip_with_nothing_stored(agent_cluster):
    client = openai.OpenAI(base_url=f"{agent_cluster.url}/v1", api_key="none")
    shared = {"model": "agent", "store": False, "tools": TOOLS}
    with client.responses.connect() as connection:

        def respond(**fields):
            connection.response.create(**shared, **fields)
            return next(each for each in connection if each.type in ("response.completed", "error")).response

        first = respond(input=script(call(city="Oslo")))
        [asked] = first.output
        result = {"type": "function_call_output", "call_id": asked.call_id, "output": script("Sunny")}
        second = respond(input=[result], previous_response_id=first.id)

    assert (second.output_text, second.previous_response_id) == ("Sunny", first.id)
    whole = [user(script(call(city="Oslo"))), asked.to_dict(), result]
    assert second.usage.input_tokens == tokens_over_http(agent_cluster, whole, tools=TOOLS)
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve(first.id)


@pytest.mark.parametrize("path", ["/v1/responses", "/responses"])
def test_the_events_are_those_of_the_http_stream(agent_cluster, path):
    body = ASK | {"input": script("<think>Hm</think>One\ndata: {two}"), "stream": True}
    streamed = objects_in(httpx.post(agent_cluster.url + path, json=body).text)
    with open_socket(agent_cluster.url, path=path) as socket:
        for _ in range(2):
            create(socket, **body | {"stream": False})
            assert [(each["type"], each["sequence_number"], each.get("delta")) for each in streamed] == [
                (each["type"], each["sequence_number"], each.get("delta")) for each in rest_of_turn(socket)
            ]


@pytest.mark.parametrize("opening", [[], [user("Remember cobalt")]])
def test_a_warm_up_generates_nothing_and_can_be_continued(agent_cluster, socket, opening):
    create(socket, **ASK | {"input": opening, "generate": False, "tools": TOOLS})
    created, completed = rest_of_turn(socket)
    warm = completed["response"]
    assert (created["type"], warm["status"], warm["output"]) == ("response.created", "completed", [])
    assert warm["usage"]["total_tokens"] == 0

    usage = take_turn(socket, **after(warm))["response"]["usage"]
    assert usage["input_tokens"] == tokens_over_http(agent_cluster, [*opening, user(ASK["input"])])
    assert refusal(take_turn(socket, model="absent", generate=False)) == (404, "model_not_found")


def test_a_conversation_goes_on_through_stored_and_unstored_turns(agent_cluster, socket):
    whole, previous = [], None
    for store in (True, False, False, True, True):
        fields = {"store": store, "previous_response_id": previous}
        response = take_turn(socket, **ASK | fields)["response"]
        whole.append(user(ASK["input"]))
        assert response["usage"]["input_tokens"] == tokens_over_http(agent_cluster, whole)
        whole, previous = whole + response["output"], response["id"]
    elsewhere = agent_cluster.frontends[1].url
    assert len(httpx.get(f"{elsewhere}/v1/responses/{previous}/input_items").json()["data"]) == 9


def test_only_its_own_connection_remembers_a_response_and_only_the_last(agent_cluster, socket):
    first, second = (take_turn(socket, **ASK)["response"] for _ in range(2))
    with open_socket(agent_cluster.url) as other:
        assert refusal(take_turn(other, **after(second))) == NOT_FOUND
    assert refusal(take_turn(socket, **after(first))) == NOT_FOUND
    assert take_turn(socket, **after(second))["type"] == "response.completed"


def test_without_a_store_a_client_is_still_told_to_send_the_conversation_again(sim_cluster):
    with open_socket(sim_cluster.url) as socket:
        ask = {"model": "smol", "input": script("Hi")}
        first = take_turn(socket, **ask)["response"]
        assert take_turn(socket, **ask, previous_response_id=first["id"])["type"] == "response.completed"
        assert refusal(take_turn(socket, **ask, previous_response_id="resp_gone")) == NOT_FOUND


def test_a_failed_continuation_forgets_the_response(socket):
    first = take_turn(socket, **ASK)["response"]
    stray = {"type": "function_call_output", "call_id": "call_missing", "output": "?"}
    assert take_turn(socket, **after(first, input=[stray]))["error"]["param"] == "input[0].call_id"
    assert refusal(take_turn(socket, **after(first))) == NOT_FOUND


def test_a_history_that_follows_a_warm_up_may_hold_a_stray_result(socket):
    warm = take_turn(socket, model="agent", generate=False)["response"]
    stray = {"type": "function_call_output", "call_id": "call_missing", "output": "?"}
    history = [user("Hi"), stray, user(ASK["input"])]
    assert take_turn(socket, **after(warm, input=history))["type"] == "response.completed"


def test_a_turn_names_its_request_and_its_repairs_as_http_does(agent_cluster, socket):
    broken = {"type": "function_call", "call_id": "call_1", "name": "weather", "arguments": '{"city": "Os'}
    body = ASK | {
        "input": [user("Hi"), {"type": "web_search_call", "id": "ws_1"}, broken, user(ASK["input"])]
    }
    repairs = httpx.post(f"{agent_cluster.url}/v1/responses", json=body).headers["x-tokenbus-repairs"]
    create(socket, **body)
    headers = rest_of_turn(socket)[0]["headers"]
    assert (headers["x-request-id"][:4], headers["x-tokenbus-repairs"]) == ("req_", repairs)


def test_a_call_that_was_cut_may_be_answered(socket):
    cut = '<tool_call>\n{"name": "weather", "arguments": {"city": "Os'
    create(socket, **ASK | {"input": script(cut), "tools": TOOLS})
    events = rest_of_turn(socket)
    call_id = next(each["item"]["call_id"] for each in events if "call_id" in each.get("item", {}))
    result = {"type": "function_call_output", "call_id": call_id, "output": script("Sorry")}
    assert take_turn(socket, **after(events[-1]["response"], input=[result]))["type"] == "response.completed"


def test_lanes_are_answered_in_order_and_each_keeps_its_own_last_response(socket):
    for lane in "ab":
        create(socket, **ASK, stream_id=lane)
    turns = {lane: rest_of_turn(socket) for lane in "ab"}
    for lane, events in turns.items():
        assert {each["stream_id"] for each in events} == {lane}
        last = take_turn(socket, **after(events[-1]["response"]), stream_id=lane)
        assert (last["type"], last["stream_id"]) == ("response.completed", lane)


@pytest.mark.parametrize(
    ("message", "field"),
    [
        ("", None),
        ("[]", None),
        (b"\xff", None),
        ('{"stream_id": ' + "[" * 100_000, None),
        ("{}", "type"),
        ('{"type": "response.cancel"}', "type"),
        ('{"type": "response.create", "input": "Hi", "stream_id": 1}', "stream_id"),
        ('{"type": "response.create", "input": "Hi", "background": true}', "background"),
        ('{"type": "response.create", "input": "Hi", "model": "agent", "top_p": 2}', "top_p"),
    ],
    ids=range(9),
)
def test_a_bad_message_gets_an_error_and_the_connection_stays_usable(socket, message, field):
    socket.send(message)
    [error] = rest_of_turn(socket)
    assert (error["type"], error["status"], error["error"]["param"]) == ("error", 400, field)
    text = json.dumps({"type": "response.create", **ASK})
    socket.send([text[:9], text[9:]])
    assert rest_of_turn(socket)[-1]["type"] == "response.completed"


def test_steering_is_refused_and_its_input_given_back(socket):
    steer = {"previous_response_id": "resp_1", "input": "Be brief"}
    failed = take_turn(socket, type="response.steer", **steer)
    assert (failed["steer"], failed["error"]["code"]) == (steer, "steering_not_supported")


def test_a_handshake_that_cannot_be_taken_gets_an_ordinary_error(agent_cluster):
    for options, status in (({"path": "/v1/realtime"}, 404), ({"origin": "https://other.example"}, 403)):
        with pytest.raises(InvalidStatus) as refused:
            open_socket(agent_cluster.url, **options)
        assert refused.value.response.status_code == status
    url = f"{agent_cluster.url}/v1/responses"
    keyless = httpx.get(url, headers={"connection": "upgrade", "upgrade": "websocket"})
    assert (keyless.status_code, keyless.json()["error"]["code"]) == (400, "invalid_handshake")
    assert httpx.get(url).status_code == 405
