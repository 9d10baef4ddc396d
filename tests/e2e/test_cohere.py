"""Cohere's v2 chat, through its SDK and on the wire."""

import json

import cohere
import httpx
import pytest
from cohere.v2.types import V2ChatResponse, V2ChatStreamResponse
from pydantic import TypeAdapter

from tests.support.named_events import assert_no_unknown_fields, parse_events, post
from tests.support.tool_model import WEATHER_SCHEMA, call, script

CHAT = "/v2/chat"
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER_SCHEMA}}]
EVENT = TypeAdapter(V2ChatStreamResponse)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:cohere.*")


@pytest.fixture(scope="module")
def client(agent_cluster):
    with httpx.Client(timeout=120) as http:
        yield cohere.ClientV2("unused", base_url=agent_cluster.url, httpx_client=http)


def saying(text, **fields):
    return {"model": "agent", "messages": [{"role": "user", "content": script(text)}], **fields}


def summary(reply):
    message = reply.message
    content = [(item.type, getattr(item, item.type)) for item in message.content or ()]
    calls = [(each.function.name, each.function.arguments) for each in message.tool_calls or ()]
    return (
        content,
        message.tool_plan or "",
        calls,
        reply.logprobs or [],
        reply.finish_reason,
        reply.usage.tokens,
    )


def fold(events):
    """The SDK has no accumulator. This one insists that each part starts, goes on and ends in turn."""
    start, *middle, end = events
    assert (start.type, start.delta.message.role, end.type) == ("message-start", "assistant", "message-end")
    content, plan, calls, logprobs, current = [], "", [], [], None
    for event in middle:
        part, _, step = event.type.rpartition("-")
        assert current == (None if step == "start" or part == "tool-plan" else (part, event.index))
        message = None if step == "end" else event.delta.message
        if event.type == "content-start":
            content.append((message.content.type, ""))
        elif event.type == "content-delta":
            kind, text = content[event.index]
            content[event.index] = (kind, text + getattr(message.content, kind))
            logprobs += [event.logprobs] if event.logprobs else []
        elif event.type == "tool-call-start":
            calls.append((message.tool_calls.function.name, ""))
        elif event.type == "tool-call-delta":
            name, arguments = calls[event.index]
            calls[event.index] = (name, arguments + message.tool_calls.function.arguments)
        elif event.type == "tool-plan-delta":
            plan += message.tool_plan
        current = None if step == "end" or part == "tool-plan" else (part, event.index)
    assert current is None
    return content, plan, calls, logprobs, end.delta.finish_reason, end.delta.usage.tokens


@pytest.fixture
def both_ways(agent_cluster, client):
    def ask(body):
        whole = V2ChatResponse.model_validate_json(post(agent_cluster, CHAT, body).text, strict=True)
        raw = parse_events(post(agent_cluster, CHAT, {**body, "stream": True}).text)
        assert_no_unknown_fields([whole, *(EVENT.validate_python(event, strict=True) for event in raw)])
        assert fold(client.chat_stream(**body)) == summary(client.chat(**body)) == summary(whole)
        return whole

    return ask


@pytest.mark.parametrize(
    ("output", "fields", "content", "reason"),
    [
        ("<think>Hm</think>Yes 🦩", {}, [("thinking", "Hm"), ("text", "Yes 🦩")], "COMPLETE"),
        ("one two three", {"max_tokens": 2}, [("text", "one two")], "MAX_TOKENS"),
        ("one two three", {"stop_sequences": [" thr"]}, [("text", "one two")], "STOP_SEQUENCE"),
        ("", {}, [("text", "")], "COMPLETE"),
    ],
)
def test_each_ending_has_its_finish_reason(both_ways, output, fields, content, reason):
    reply = both_ways(saying(output, **fields))
    assert (summary(reply)[0], reply.finish_reason, reply.logprobs) == (content, reason, None)


def test_a_plan_and_its_calls_make_a_round_trip(both_ways, client):
    body = saying(f"<think>Look it up</think>{call(city='Oslo')}\n{call(city='Rome')}", tools=TOOLS)
    reply = both_ways(body)
    calls = reply.message.tool_calls
    assert (reply.message.tool_plan, reply.finish_reason) == ("Look it up", "TOOL_CALL")
    assert [json.loads(each.function.arguments)["city"] for each in calls] == ["Oslo", "Rome"]
    result = [{"type": "document", "document": {"data": {"sky": script("Sunny")}}}]
    results = [{"role": "tool", "tool_call_id": each.id, "content": result} for each in calls]
    body["messages"] += [reply.message, *results]
    assert client.chat(**body).message.content[0].text == "Sunny"


def test_thinking_that_is_asked_for_stays_thinking_beside_tools(both_ways):
    reply = both_ways(
        saying(f"<think>Hm</think>{call(city='Oslo')}", tools=TOOLS, thinking={"type": "enabled"})
    )
    assert summary(reply)[:2] == ([("thinking", "Hm")], "")


def test_a_cut_call_keeps_what_was_written(both_ways):
    reply = both_ways(saying(call(city="word " * 100), tools=TOOLS, max_tokens=40))
    assert reply.message.tool_calls[0].function.arguments.startswith('{"city": "word word')
    assert reply.finish_reason == "MAX_TOKENS"


def test_a_broken_call_ends_as_text(client):
    broken = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo", oops}}\n</tool_call>'
    body = saying(broken, tools=TOOLS)
    whole, streamed = summary(client.chat(**body)), fold(client.chat_stream(**body))
    assert (whole[0], whole[2], whole[4]) == ([("text", broken)], [], "COMPLETE")
    assert (streamed[0], streamed[4]) == (whole[0], "COMPLETE")


@pytest.mark.parametrize(
    "text", ["A 鱻 b", "🦩🦩é x鱻鱻 <b", "ꙮ a\n\n 👩‍👩‍👧 " * 30 + "end"], ids=["one", "many", "packed"]
)
def test_logprobs_cover_exactly_the_answer(agent_cluster, both_ways, text):
    items = both_ways(saying(f"<think>Hm</think>{text}", logprobs=True)).logprobs
    assert "".join(item.text for item in items) == text
    ids = post(agent_cluster, "/tokenize", {"prompt": text}).json()["tokens"]
    assert [token for item in items for token in item.token_ids] == ids
    assert all(len(item.logprobs) == len(item.token_ids) and max(item.logprobs) <= 0 for item in items)


@pytest.mark.parametrize("document", [script("Read"), {"id": "1", "data": {"snippet": script("Read")}}])
def test_documents_reach_a_model_whose_template_ignores_them(client, document):
    reply = client.chat(model="agent", messages=[{"role": "user", "content": "Hi"}], documents=[document])
    assert reply.message.content[0].text == "Read"


def test_vllms_path_answers_too(agent_cluster):
    assert (
        post(agent_cluster, "/cohere/v2/chat", saying("Yes")).json()["message"]["content"][0]["text"] == "Yes"
    )


@pytest.mark.parametrize(
    ("fields", "error", "cause"),
    [
        ({"model": "absent"}, cohere.NotFoundError, "absent"),
        ({"p": 2}, cohere.BadRequestError, "`p`"),
        ({"stop_sequences": [""]}, cohere.BadRequestError, "`stop_sequences`"),
        ({"messages": [], "documents": ["a"]}, cohere.BadRequestError, "`messages`"),
        ({"tool_choice": "REQUIRED"}, cohere.BadRequestError, "`tool"),
    ],
)
def test_errors_come_before_the_stream_and_name_the_field(client, fields, error, cause):
    with pytest.raises(error) as raised:
        next(client.chat_stream(**saying("Yes", **fields)))
    assert cause in raised.value.body["message"]
