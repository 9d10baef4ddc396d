"""A background response's frontend is killed while real vLLM generates it."""

from itertools import islice

import pytest

from tests.support.responses import comparable
from tests.support.work import client_of, holder_of, resumed_events

pytestmark = pytest.mark.vllm

CITIES = {"type": "array", "items": {"enum": ["Paris", "Rome"]}, "minItems": 24, "maxItems": 24}
PARAMETERS = {"type": "object", "properties": {"cities": CITIES}, "required": ["cities"]}
REQUESTS = {
    "text": {"input": "Tell me a long story.", "extra_body": {"ignore_eos": True}, "max_output_tokens": 80},
    "a tool call": {
        "input": "What is the weather in Paris?",
        "tools": [
            {
                "type": "function",
                "name": "weather",
                "parameters": PARAMETERS | {"additionalProperties": False},
            }
        ],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "max_output_tokens": 400,
    },
}


@pytest.fixture
def pair(vllm_cluster):
    frontends = [vllm_cluster.add_frontend(wait=False) for _ in range(2)]
    vllm_cluster.wait_for_model("smol")
    yield frontends
    for frontend in frontends:
        frontend.close()
        vllm_cluster.frontends.remove(frontend)


@pytest.mark.parametrize("name", REQUESTS)
def test_the_client_resumes_on_another_and_gets_what_an_undisturbed_run_gives(vllm_cluster, pair, name):
    body, client = {"model": "smol", "temperature": 0, **REQUESTS[name]}, client_of(pair[0])
    # The first fills the prefix cache, which shows in usage.
    client.responses.create(**body | {"max_output_tokens": 1})
    undisturbed = client.responses.create(**body)
    id = client.responses.create(**body, background=True).id
    victim = holder_of(vllm_cluster, "response")
    [survivor] = [each for each in pair if each is not victim]
    with client_of(victim).responses.retrieve(id, stream=True) as stream:
        seen = list(islice(stream, 10))
        victim.kill()
    events = resumed_events(client_of(survivor), seen)
    final, [item] = events[-1].response, undisturbed.output
    assert f"{id}: resumed" in survivor.log
    text = undisturbed.output_text if name == "text" else item.arguments
    assert "".join(getattr(each, "delta", "") for each in events) == text
    assert comparable(final.to_dict()["output"]) == comparable([item.to_dict()])
    assert final.usage == undisturbed.usage
