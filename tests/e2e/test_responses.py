import agents
import openai
import pydantic
import pytest

from tests.support.responses import WEATHER, comparable, create, post, stream, summary
from tests.support.tool_model import call, script

PARIS = '{"city": "Paris"}'
BROKEN = '<tool_call>\n{"name": "weather", "arguments": {"city": oops}}\n</tool_call>'
ANSWERS = {
    "text": ('100% "鱻🦩"\n', [("message", '100% "鱻🦩"\n')]),
    "nothing": ("", [("message", "")]),
    "reasoning": ("<think>Hm.</think>Yes.", [("reasoning", "Hm."), ("message", "Yes.")]),
    "calls": (
        f"<think>Hm.</think>Wait.{call(city='Paris')}{call(city='Paris')}",
        [("reasoning", "Hm."), ("message", "Wait."), ("function_call", PARIS), ("function_call", PARIS)],
    ),
    "broken call": (BROKEN + call(city="Paris"), [("message", BROKEN), ("function_call", PARIS)]),
}


@pytest.fixture
def url(agent_cluster):
    return agent_cluster.url


@pytest.fixture
def client(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client:
        yield client


@pytest.mark.parametrize(("text", "expected"), ANSWERS.values(), ids=ANSWERS)
def test_streamed_unstreamed_and_retrieved_responses_are_the_same(url, client, text, expected):
    body = {"input": script(text), "tools": [WEATHER], "metadata": {"run": "7"}}
    whole, events = create(url, **body), stream(url, **body)
    streamed = events[-1]["response"]
    assert [summary(item) for item in whole["output"]] == expected
    assert comparable(streamed) == comparable(whole)
    for response in (whole, streamed):
        assert client.responses.with_raw_response.retrieve(response["id"]).http_response.json() == response
    for item in streamed["output"]:
        deltas = [event.get("delta", "") for event in events if event.get("item_id") == item["id"]]
        assert "".join(deltas) == summary(item)[1]
    with client.responses.stream(model="agent", **body) as accumulator:
        assert [item.type for item in accumulator.get_final_response().output] == [k for k, _ in expected]


def test_every_item_is_opened_and_closed_in_order(url):
    events = stream(url, input=script(f"<think>a</think>b{call(city='Paris')}"), tools=[WEATHER])
    names = [event["type"].removeprefix("response.") for event in events]
    assert " ".join(name for at, name in enumerate(names) if name != names[at - 1]) == (
        "created in_progress output_item.added content_part.added reasoning_text.delta reasoning_text.done "
        "content_part.done output_item.done output_item.added content_part.added output_text.delta "
        "output_text.done content_part.done output_item.done output_item.added function_call_arguments.delta "
        "function_call_arguments.done output_item.done completed"
    )


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("word " * 60, "message"),
        ("<think>" + "hm " * 60, "reasoning"),
        (call(city="a " * 60), "function_call"),
    ],
    ids=["text", "reasoning", "call"],
)
def test_token_limit_leaves_the_response_and_its_last_item_incomplete(url, text, kind):
    body = {"input": script(text), "tools": [WEATHER], "max_output_tokens": 40}
    whole, last = create(url, **body), stream(url, **body)[-1]
    assert (last["type"], comparable(last["response"])) == ("response.incomplete", comparable(whole))
    assert (whole["status"], whole["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})
    assert [(item["type"], item["status"]) for item in whole["output"]] == [(kind, "incomplete")]
    assert whole["usage"]["output_tokens"] == 40
    assert whole["usage"]["output_tokens_details"]["reasoning_tokens"] == (40 if kind == "reasoning" else 0)


@pytest.mark.parametrize(
    ("asking", "alternatives"), [({"include": ["message.output_text.logprobs"]}, 0), ({"top_logprobs": 2}, 2)]
)
def test_logprobs_spell_the_answer(url, asking, alternatives):
    body = {"input": script("<think>Hm.</think>A 鱻."), **asking}
    entries = create(url, **body)["output"][1]["content"][0]["logprobs"]
    assert b"".join(bytes(entry["bytes"]) for entry in entries).decode() == "A 鱻."
    assert {len(entry["top_logprobs"]) for entry in entries} == {alternatives}
    deltas = [event for event in stream(url, **body) if event["type"] == "response.output_text.delta"]
    assert [entry for event in deltas for entry in event["logprobs"]] == entries


def test_a_summary_streams_and_either_member_replays_as_the_same_prompt(url, client):
    asked = [{"role": "user", "content": script(f"<think>Hm, so.</think>{call(city='Paris')}")}]
    body = {"tools": [WEATHER], "reasoning": {"summary": "auto"}}
    events = stream(url, input=asked, **body)
    response = events[-1]["response"]
    thought, called = response["output"]
    about = [event for event in events if event.get("output_index") == 0]
    assert " ".join(dict.fromkeys(event["type"].removeprefix("response.") for event in about)) == (
        "output_item.added reasoning_summary_part.added reasoning_summary_text.delta "
        "reasoning_summary_text.done reasoning_summary_part.done output_item.done"
    )
    assert "".join(event.get("delta", "") for event in about) == "Hm, so."
    assert thought["summary"] == [{"type": "summary_text", "text": "Hm, so."}]
    assert response["reasoning"]["summary"] == "auto"
    assert comparable(create(url, input=asked, **body)) == comparable(response)
    with client.responses.stream(model="agent", input=asked, **body) as accumulator:
        assert accumulator.get_final_response().output[0].summary[0].text == "Hm, so."

    def count(*items):
        result = {"type": "function_call_output", "call_id": called["call_id"], "output": "Sun"}
        reply = post(url, "/responses/input_tokens", input=[*asked, *items, called, result], **body)
        return reply.json()["input_tokens"]

    assert count(thought) == count(thought | {"content": None}) == count(thought | {"summary": []}) > count()


def test_input_tokens_counts_what_generating_reports(url):
    earlier = create(url, input=script("Hello."))["id"]
    body = {
        "input": script("Yes."),
        "instructions": "Hi",
        "tools": [WEATHER],
        "previous_response_id": earlier,
    }
    counted = post(url, "/responses/input_tokens", **body).json()
    assert counted["input_tokens"] == create(url, **body)["usage"]["input_tokens"]


def test_codex_gets_its_custom_and_namespaced_calls_back_in_their_own_shape(url):
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
    tools = [
        {"type": "custom", "name": "apply_patch", "description": "Edit files.", "format": grammar},
        {"type": "namespace", "name": "mcp__maps__", "description": "Maps.", "tools": [WEATHER]},
        {"type": "web_search", "external_web_access": False},
    ]
    body = {"tools": tools, "tool_choice": "auto", "store": False, "include": ["reasoning.encrypted_content"]}
    body |= {"reasoning": {"summary": "auto"}, "text": {"verbosity": "low"}, "client_metadata": {"a": "b"}}
    text = call("apply_patch", input='+ "a"\n') + call("mcp__maps__weather", city="Paris")
    asked = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": script(text)}]
    events = stream(url, input=asked, **body)
    patch, lookup = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert (patch["name"], summary(patch)) == ("apply_patch", ("custom_tool_call", '+ "a"\n'))
    assert (lookup["namespace"], lookup["name"], lookup["arguments"]) == ("mcp__maps__", "weather", PARIS)
    assert [tool["type"] for tool in events[-1]["response"]["tools"]] == ["custom", "namespace"]
    results = [
        {"type": "custom_tool_call_output", "call_id": patch["call_id"], "output": "ok"},
        {"type": "function_call_output", "call_id": lookup["call_id"], "output": script("Done.")},
    ]
    answer = create(url, input=[*asked, patch, lookup, *results], **body)
    assert summary(answer["output"][0]) == ("message", "Done.")


def test_custom_call_that_is_cut_short_is_never_handed_to_the_client(url):
    tools = [{"type": "custom", "name": "shell"}]
    events = stream(url, input=script(call("shell", input="a " * 60)), tools=tools, max_output_tokens=40)
    assert [event["type"] for event in events[2:]] == ["response.incomplete"]
    assert events[-1]["response"]["output"] == []


class City(pydantic.BaseModel):
    city: str


def test_sdk_parses_structured_output(client):
    response = client.responses.parse(model="agent", input=script(PARIS), text_format=City)
    assert response.output_parsed == City(city="Paris")


@pytest.mark.parametrize("streamed", [False, True])
async def test_openai_agents_completes_a_tool_round_trip(url, streamed):
    asked = []

    @agents.function_tool
    def weather(city: str) -> str:
        asked.append(city)
        return script(PARIS)

    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client:
        model = agents.OpenAIResponsesModel("agent", client)
        agent = agents.Agent(name="guide", model=model, tools=[weather], output_type=City)
        prompt = script(f"<think>Hm.</think>{call(city='Paris')}")
        config = agents.RunConfig(tracing_disabled=True)
        if streamed:
            result = agents.Runner.run_streamed(agent, prompt, run_config=config)
            assert [event async for event in result.stream_events()]
        else:
            result = await agents.Runner.run(agent, prompt, run_config=config)
    assert (asked, result.final_output) == (["Paris"], City(city="Paris"))
