"""What the SDKs' request types allow is served, and what those SDKs look for comes back."""

import uuid

import anthropic
import cohere
import httpx
import ollama
import openai
import pytest
from openai.types.chat import ChatCompletion

from tests.support.tool_model import WEATHER_SCHEMA, call, script

WEATHER = {"name": "weather", "parameters": WEATHER_SCHEMA}
GRAMMAR = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "SELECT .+"}}
SQL = {"type": "custom", "custom": {"name": "sql", "description": "Runs a query", "format": GRAMMAR}}
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")
BROKEN = '<tool_call>\n{"name": "weather", "arguments": {"city": oops}}\n</tool_call>'


def saying(text, **fields):
    return {"model": "agent", "messages": [{"role": "user", "content": script(text)}], **fields}


@pytest.fixture(scope="module")
def client(agent_cluster):
    with openai.OpenAI(base_url=f"{agent_cluster.url}/v1", api_key="none", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def llama(agent_cluster):
    with ollama.Client(agent_cluster.url, timeout=60) as client:
        yield client


@pytest.fixture(params=["whole", "streamed"])
def chat(request, client):
    def whole(**fields):
        return ChatCompletion.model_validate(client.chat.completions.create(**fields).to_dict()).choices

    def streamed(**fields):
        with client.chat.completions.stream(**fields) as stream:
            return stream.until_done().current_completion_snapshot.choices

    return {"whole": whole, "streamed": streamed}[request.param]


def test_reasoning_comes_under_both_names(chat):
    [choice] = chat(**saying("<think>Let me see.</think>Yes"))
    assert choice.message.reasoning == choice.message.reasoning_content == "Let me see."


def test_a_custom_tool_is_called_with_plain_text_beside_a_function(chat):
    text = call("sql", input='SELECT "é"\n') + call(city="Oslo")
    for choice in chat(**saying(text, tools=[SQL, {"type": "function", "function": WEATHER}], n=2)):
        custom, function = choice.message.tool_calls
        assert (custom.type, custom.to_dict()["custom"]) == (
            "custom",
            {"name": "sql", "input": 'SELECT "é"\n'},
        )
        assert (function.function.arguments, choice.finish_reason) == ('{"city": "Oslo"}', "tool_calls")


@pytest.mark.parametrize("before", ["", BROKEN])
def test_the_older_functions_get_one_function_call(chat, before):
    [choice] = chat(**saying(before + call(city="Oslo") + call(city="Rome"), functions=[WEATHER]))
    assert choice.message.function_call.to_dict() == {"name": "weather", "arguments": '{"city": "Oslo"}'}
    assert (choice.message.content or "", choice.message.tool_calls) == (before, None)
    assert choice.finish_reason == "function_call"


def test_a_function_call_that_the_limit_cuts_keeps_its_arguments_so_far(chat):
    [choice] = chat(**saying(call(city="a " * 60), functions=[WEATHER], max_tokens=40))
    assert choice.message.function_call.arguments.startswith('{"city": "a a')
    assert choice.finish_reason == "length"


def test_a_response_takes_a_top_p_of_zero(client):
    assert (
        client.responses.create(model="agent", input=script("Yes"), top_p=0, store=False).output_text == "Yes"
    )


def test_completions_list_the_sampled_token_with_no_alternatives(client):
    scores = (
        client.completions.create(model="agent", prompt="Hi", max_tokens=3, logprobs=0).choices[0].logprobs
    )
    assert len(scores.tokens) == 3
    assert scores.top_logprobs == [
        {token: score} for token, score in zip(scores.tokens, scores.token_logprobs, strict=True)
    ]


def test_a_null_prompt_starts_a_new_document(client):
    usage = client.completions.create(model="agent", prompt=None, max_tokens=3).usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (1, 3)


def test_best_of_returns_n_choices_and_counts_every_sample(client):
    best = client.completions.create(model="agent", prompt=["One", "Two"], max_tokens=4, n=2, best_of=5)
    assert [(each.index, each.logprobs) for each in best.choices] == [(index, None) for index in range(4)]
    assert best.usage.completion_tokens == 40


@pytest.mark.parametrize("character", ["\u2028", "\u2029", "\x85"])
def test_no_sdk_takes_a_unicode_line_end_for_the_end_of_a_line(agent_cluster, client, llama, character):
    text, url = f"a{character}b", agent_cluster.url
    request = saying(f"<think>{text}</think>{text}{call(city=text)}")
    tools = [{"type": "function", "function": WEATHER}]
    lines = [line.message for line in llama.chat(**request, tools=tools, stream=True, logprobs=True)]
    assert "".join(line.content for line in lines) == "".join(line.thinking or "" for line in lines) == text
    assert lines[-2].tool_calls[0].function.arguments == {"city": text}
    assert "".join(line.response for line in llama.generate("agent", script(text), stream=True)) == text

    chunks = client.chat.completions.create(**saying(text), stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    with (
        anthropic.Anthropic(base_url=url, api_key="none") as claude,
        claude.messages.stream(**saying(text), max_tokens=20) as stream,
    ):
        assert stream.get_final_text() == text
    with httpx.Client() as http:
        events = cohere.ClientV2("none", base_url=url, httpx_client=http).chat_stream(**saying(text))
        assert (
            "".join(each.delta.message.content.text for each in events if each.type == "content-delta")
            == text
        )


@pytest.mark.parametrize("stream", [False, True])
def test_ollamas_context_gives_the_prompt_that_the_same_chat_would(llama, stream):
    def generate(prompt, **fields):
        reply = llama.generate("agent", prompt, stream=stream, **fields)
        return list(reply)[-1] if stream else reply

    turns = [("system", "Be brief."), ("user", script("<think>Hm.</think>Hi 🦩")), ("assistant", "Hi 🦩")]
    turns.append(("user", script("Bye")))
    first = generate(turns[1][1], system=turns[0][1])
    second = generate(turns[3][1], context=first.context)
    same = llama.chat("agent", [{"role": role, "content": text} for role, text in turns])
    assert second.prompt_eval_count == same.prompt_eval_count > first.prompt_eval_count
    assert second.context[: len(first.context)] == first.context != second.context
    assert generate(script("Hi"), raw=True).context is None


@pytest.fixture(params=["whole", "streamed"])
def create_message(request, agent_cluster):
    def streamed(**fields):
        with messages.stream(**fields) as stream:
            return stream.get_final_message()

    options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
    with anthropic.Anthropic(base_url=agent_cluster.url, **options) as claude:
        messages = claude.beta.messages
        yield {"whole": messages.create, "streamed": streamed}[request.param]


def test_no_tokens_at_all_warm_the_cache(create_message):
    request = saying("Hi", system=f"{uuid.uuid4()} Be brief. " * 10)
    empty = create_message(**request, max_tokens=0)
    assert (empty.content, empty.stop_reason, empty.usage.output_tokens) == ([], "max_tokens", 0)
    assert create_message(**request, max_tokens=5).usage.cache_read_input_tokens > 200


def test_anthropics_own_tools_are_called_as_the_sdk_expects(create_message):
    tools = [{"type": "bash_20250124", "name": "bash"}, {"type": "computer_toolset_20260801"}]
    tools.append({"type": "web_search_20250305", "name": "web_search"})
    text = call("bash", command="ls") + call("computer__left_click", coordinate=[1, 2])
    shell, click = create_message(**saying(text, tools=tools), max_tokens=200).content
    assert (shell.name, shell.toolset_name, shell.input) == ("bash", None, {"command": "ls"})
    assert (click.name, click.toolset_name, click.input) == ("left_click", "computer", {"coordinate": [1, 2]})


@pytest.mark.parametrize(
    ("limit", "summary", "reason"), [(50, "They met.", "compaction"), (8, None, "max_tokens")]
)
def test_compaction_gives_a_whole_summary_or_none(create_message, limit, summary, reason):
    compaction = {"type": "summarize", "instructions": script("<think>Hm.</think>They met.")}
    message = create_message(**saying("Hi"), compaction=compaction, max_tokens=limit)
    assert [(block.type, block.content) for block in message.content] == [("compaction", summary)]
    assert message.stop_reason == reason
