"""The tools of the Responses API other than plain functions."""

import json

import agents
import openai
import pytest

from tests.support.responses import WEATHER, comparable, create, post, stream, summary
from tests.support.tool_model import call, script

SHELL = {"type": "shell"}
SCREEN = {"type": "computer_use_preview", "display_width": 80, "display_height": 60, "environment": "linux"}
PATCH = {"type": "create_file", "path": "a.txt", "diff": "+a\n"}
CLICK = {"type": "click", "x": 1, "y": 2, "button": "left"}
BUILT_INS = [
    (SHELL, "shell", {"commands": ["ls"], "timeout_ms": None}, {"action": {"commands": ["ls"]}}),
    (
        {"type": "local_shell"},
        "local_shell",
        {"command": ["ls"]},
        {"action": {"type": "exec", "command": ["ls"], "env": {}}},
    ),
    ({"type": "apply_patch"}, "apply_patch", PATCH, {"operation": PATCH}),
    ({"type": "tool_search", "execution": "client"}, "tool_search", {"q": "x"}, {"arguments": {"q": "x"}}),
    ({"type": "computer"}, "computer", CLICK, {"actions": [CLICK]}),
    (SCREEN, "computer", CLICK, {"action": CLICK}),
]


@pytest.fixture
def url(agent_cluster):
    return agent_cluster.url


@pytest.mark.parametrize(("tool", "name", "arguments", "members"), BUILT_INS)
def test_a_call_of_a_built_in_tool_is_an_item_of_its_own_type(url, tool, name, arguments, members):
    body = {"input": script(call(name, **arguments)), "tools": [tool]}
    whole, events = create(url, **body), stream(url, **body)
    (item,) = whole["output"]
    assert item == item | members | {"type": f"{name}_call", "status": "completed"}
    assert [event["type"] for event in events[2:-1]] == [
        "response.output_item.added",
        "response.output_item.done",
    ]
    assert comparable(events[-2]["item"]) == comparable(item)


@pytest.mark.parametrize(("tool", "name", "arguments", "members"), BUILT_INS)
def test_a_built_in_call_replays_as_the_function_call_that_it_was(url, tool, name, arguments, members):
    asked = {"role": "user", "content": script(call(name, **arguments))}
    (item,) = create(url, input=[asked], tools=[tool])["output"]
    (sent,) = members.values()
    written = json.dumps(sent[0] if isinstance(sent, list) else sent)
    plain = {"type": "function_call", "call_id": item["call_id"], "name": name, "arguments": written}
    counts = [
        post(url, "/responses/input_tokens", input=[asked, each], tools=[tool]) for each in (item, plain)
    ]
    assert counts[0].json()["input_tokens"] == counts[1].json()["input_tokens"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("shell", {"commands": "ls"}),
        ("apply_patch", {"type": "update_file", "path": "a.txt"}),
        ("computer", {"type": "click", "x": 1}),
    ],
)
def test_arguments_that_do_not_fit_a_built_in_tool_stay_a_function_call(url, name, arguments):
    (item,) = create(url, input=script(call(name, **arguments)), tools=[{"type": name}])["output"]
    assert (item["type"], item["name"], json.loads(item["arguments"])) == ("function_call", name, arguments)


def test_a_built_in_call_that_is_cut_short_is_never_handed_to_the_client(url):
    text = script(call("shell", commands=["a " * 60]))
    events = stream(url, input=text, tools=[SHELL], max_output_tokens=40)
    assert [event["type"] for event in events[2:]] == ["response.incomplete"]


def test_calls_that_the_request_rules_out_are_text(url):
    text = script(call("shell", commands=["a"]) + call("shell", commands=["b"]) + call(city="Oslo"))
    allowed = {"type": "allowed_tools", "mode": "auto", "tools": [SHELL]}
    body = {"input": text, "tools": [SHELL, WEATHER], "tool_choice": allowed, "max_tool_calls": 1}
    for response in (create(url, **body), stream(url, **body)[-1]["response"]):
        first, second, third = response["output"]
        assert (first["type"], summary(second)) == ("shell_call", ("message", 'shell {"commands": ["b"]}'))
        assert third["type"] == "message"


def test_a_deferred_tool_is_callable_without_a_hosted_search(url):
    tools = [WEATHER | {"defer_loading": True}, {"type": "tool_search"}]
    response = create(url, input=script(call(city="Oslo")), tools=tools)
    assert [item["type"] for item in response["output"]] == ["function_call"]
    assert [tool["type"] for tool in response["tools"]] == ["function"]


@pytest.mark.parametrize(
    "item",
    [
        {"type": "additional_tools", "role": "developer"},
        {"type": "tool_search_output", "call_id": "c", "execution": "client"},
    ],
)
def test_tools_that_an_item_brings_are_callable_from_then_on_and_bad_ones_do_no_harm(url, item):
    maps = {"type": "namespace", "name": "maps", "description": "", "tools": [WEATHER]}
    bad = [7, {"type": "mcp"}, WEATHER | {"parameters": {"type": "string"}}]
    question = {"role": "user", "content": script(call("maps__weather", city="Oslo"))}
    first = create(url, input=[item | {"tools": [*bad, maps, maps]}, question])
    choice = {"type": "function", "name": "weather"}
    second = create(url, input=[question], previous_response_id=first["id"], tool_choice=choice)
    for response in (first, second):
        assert [(each["namespace"], each["name"]) for each in response["output"]] == [("maps", "weather")]


@pytest.mark.parametrize("kind", ["file_search", "code_interpreter", "mcp", "image_generation"])
def test_a_tool_that_the_server_would_run_is_refused(url, kind):
    reply = post(url, input="Hi", tools=[{"type": kind}])
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "tools[0].type")


async def test_openai_agents_runs_its_shell_tool(url):
    ran = []

    def execute(request):
        ran.extend(request.data.action.commands)
        return script("Done.")

    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client:
        model = agents.OpenAIResponsesModel("agent", client)
        agent = agents.Agent(name="coder", model=model, tools=[agents.ShellTool(executor=execute)])
        config = agents.RunConfig(tracing_disabled=True)
        result = await agents.Runner.run(agent, script(call("shell", commands=["ls"])), run_config=config)
    assert (ran, result.final_output) == (["ls"], "Done.")
