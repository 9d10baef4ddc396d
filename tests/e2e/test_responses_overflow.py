"""A conversation that outgrows the context goes on, truncated or compacted."""

import openai
import pytest

from tests.support.responses import create, http, post, summary
from tests.support.tool_model import script
from tokenbus_frontend.dialects.responses.compaction_item import content_for, summary_in


@pytest.fixture
def url(agent_cluster):
    return agent_cluster.url


@pytest.fixture
def context(url):
    return http.get(f"{url}/v1/models/agent").json()["max_model_len"]


def turns(tokens):
    """A conversation of somewhat more than `tokens`."""
    roles = ("user", "assistant")
    return [{"role": roles[at % 2], "content": f"{at} " + "word " * 100} for at in range(tokens // 200 * 2)]


def test_auto_truncation_serves_what_is_otherwise_refused_and_stores_all_of_it(url, context):
    body = {"input": [*turns(context), {"role": "user", "content": script("Yes.")}], "instructions": "Hi"}
    assert post(url, **body).json()["error"]["code"] == "context_length_exceeded"
    first = create(url, truncation="auto", **body)
    used = first["usage"]["input_tokens"]
    assert (first["truncation"], summary(first["output"][0])) == ("auto", ("message", "Yes."))
    assert context / 2 < used < context
    counted = post(url, "/responses/input_tokens", truncation="auto", **body)
    assert (counted.json()["input_tokens"], counted.headers["x-tokenbus-repairs"]) == (used, "truncation")
    assert "x-tokenbus-repairs" not in post(url, truncation="auto", input=script("Yes.")).headers
    sequel = {"input": script("No."), "instructions": "Hi", "previous_response_id": first["id"]}
    assert post(url, **sequel).status_code == 400
    assert (
        create(url, truncation="auto", **sequel)["usage"]["input_tokens_details"]["cached_tokens"]
        > used * 0.9
    )


def test_the_sdk_compacts_a_conversation_and_the_model_then_reads_the_summary(url):
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0) as client:
        opening = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "Plan it."}]
        earlier = client.responses.create(model="agent", input=opening, max_output_tokens=300)
        said = [{"role": "assistant", "content": script("We launch on Tuesday.")}]
        compacted = client.responses.compact(model="agent", previous_response_id=earlier.id, input=said)
        *kept, item = compacted.output
        assert (compacted.object, item.type) == ("response.compaction", "compaction")
        assert [each.content[0].text for each in kept] == ["Be brief.", "Plan it."]
        assert summary_in(item.encrypted_content) == "We launch on Tuesday."
        assert compacted.usage.input_tokens > earlier.usage.total_tokens
        window = [each.to_dict(warnings=False) for each in compacted.output]
        assert client.responses.input_tokens.count(model="agent", input=window).input_tokens < 100
    window[-1]["encrypted_content"] = content_for(script("Read."))
    answer = create(url, input=[*window, {"role": "user", "content": "When?"}])
    assert summary(answer["output"][0]) == ("message", "Read.")


def test_a_conversation_past_the_context_compacts_to_a_small_part_of_it(url, context):
    compacted = post(url, "/v1/responses/compact", input=turns(2 * context)).json()
    counted = post(url, "/v1/responses/input_tokens", input=compacted["output"]).json()
    assert compacted["usage"]["output_tokens"] == context // 8
    assert counted["input_tokens"] < context / 3


def test_one_huge_result_does_not_keep_what_came_before_it_from_the_summary(url, context):
    items = [
        {"role": "user", "content": "Read it."},
        {"role": "assistant", "content": script("The plan.")},
        {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "word " * 2 * context},
    ]
    item = post(url, "/v1/responses/compact", input=items).json()["output"][-1]
    assert summary_in(item["encrypted_content"]) == "The plan."


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("/compact", {"model": None, "input": "Hi"}, 400, "model"),
        ("/compact", {}, 400, "input"),
        ("/compact", {"previous_response_id": "resp_1"}, 404, "previous_response_id"),
        ("/compact", {"input": script("")}, 502, None),
        (
            "",
            {"input": [{"role": "user", "content": "Hi"}, {"type": "compaction_trigger"}]},
            400,
            "input[1].type",
        ),
    ],
)
def test_a_compaction_that_cannot_be_made_is_an_error(url, path, body, status, field):
    reply = post(url, f"/v1/responses{path}", **body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (status, field)


@pytest.mark.parametrize("content", [None, "gAAAAB", content_for("Hi")[:-1], content_for("") + "/w==", "é"])
def test_content_that_is_not_ours_has_no_summary(content):
    assert summary_in(content) is None
