"""In a rolling upgrade or a rollback, processes of the release and of today serve together."""

import httpx
import pytest

from tests.support.every_route import objects_in
from tests.support.releases import UnknownCommit, export
from tests.support.rerankers import DOCUMENTS, QUERY, reranker_folder, scores
from tests.support.stage import (
    add_frontend,
    add_worker,
    failovers,
    get_under_way,
    wait_until_joined,
    wait_until_missed,
    worker_id,
)
from tests.support.tool_model import WEATHER_SCHEMA, call, script
from tests.support.traffic import WORDS, Request, answers, chat, completion, send

FUNCTION = {"name": "weather", "parameters": WEATHER_SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
MOVES_IN_REASONING = script(f"<think>{WORDS}</think>Let me look.{call(city='Paris')}")
MOVES_IN_CALL = script(call(city=WORDS))
REQUESTS = [
    chat(MOVES_IN_REASONING, tools=TOOLS),
    chat(MOVES_IN_CALL, tools=TOOLS),
    chat(MOVES_IN_REASONING, tools=TOOLS, stream=False, stream_options=None),
    chat("Three", n=3, max_tokens=100, logprobs=True, top_logprobs=2, return_token_ids=True),
    completion(100, echo=True, logprobs=1),
    Request(
        "/v1/responses",
        {
            "model": "agent",
            "input": MOVES_IN_REASONING,
            "tools": [{"type": "function", **FUNCTION}],
            "stream": True,
        },
    ),
]


@pytest.fixture(scope="module")
def frontends(bus, versions):
    return {age: add_frontend(bus, command=version.command) for age, version in versions.items()}


@pytest.fixture(scope="module")
def spares(bus, versions, frontends):
    """An unpaced worker of each version, frozen until a test wants it."""
    workers = {age: add_worker(bus, step_ms=0, command=version.command) for age, version in versions.items()}
    for age, worker in workers.items():
        versions[age].assert_runs(frontends[age])
        versions[age].assert_runs(worker)
        for frontend in frontends.values():
            wait_until_joined(frontend, worker)
    for worker in workers.values():
        worker.freeze()
    return workers


def told(exchange):
    """A streamed chat's reasoning, text, call and token counts."""
    *chunks, last = objects_in(exchange.text)
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    functions = [each["function"] for delta in deltas for each in delta.get("tool_calls", ())]
    texts = ["".join(delta.get(key) or "" for delta in deltas) for key in ("reasoning_content", "content")]
    called = ["".join(each.get(key) or "" for each in functions) for key in ("name", "arguments")]
    return [*texts, *called], (last["usage"]["prompt_tokens"], last["usage"]["completion_tokens"])


@pytest.mark.parametrize(("source", "target"), [("old", "new"), ("new", "old")])
def test_streams_move_between_versions_unchanged_under_either_frontend(
    bus, versions, frontends, spares, source, target
):
    leaving = add_worker(bus, "--drain-seconds", 0.1, step_ms=150, command=versions[source].command)
    try:
        versions[source].assert_runs(leaving)
        for frontend in frontends.values():
            wait_until_joined(frontend, leaving)
            for spare in spares.values():
                wait_until_missed(frontend, spare)
        logged = {age: len(frontend.log) for age, frontend in frontends.items()}
        moving = {age: get_under_way(frontend, REQUESTS, tokens=10) for age, frontend in frontends.items()}
        spares[target].thaw()
        leaving.terminate()

        for age, frontend in frontends.items():
            moved = answers(moving[age])
            positions = failovers(frontend.log[logged[age] :], f"worker {worker_id(leaving)} handed it over")
            assert len(positions) == len(REQUESTS), age
            assert min(positions.values()) >= 10, age
            assert moved == answers(send(frontend.url, REQUESTS)), age
    finally:
        leaving.close()
        spares[target].freeze()

    by_old, by_new = ([told(exchange) for exchange in moving[age][:2]] for age in ("old", "new"))
    assert by_old == by_new
    assert [texts for texts, _ in by_new] == [
        [WORDS.strip(), "Let me look.", "weather", '{"city": "Paris"}'],
        ["", "", "weather", f'{{"city": "{WORDS}"}}'],
    ]


def test_an_old_frontend_lists_a_reranker_and_refuses_what_it_cannot_do(bus, versions, frontends):
    abilities = ("--sim-abilities", "classify", "rerank")
    worker = bus.add_worker(*abilities, model=reranker_folder(), name="ranker")
    old = frontends["old"]
    try:
        versions["old"].assert_runs(old)
        bus.wait_for_model("ranker")
        assert len(scores(frontends["new"].url, QUERY, DOCUMENTS)) == len(DOCUMENTS)
        for path in ("/v1/models/ranker", "/api/tags", "/openapi.json", "/ready"):
            assert httpx.get(old.url + path, timeout=60).status_code == 200, path
        for path in ("/v1/completions", "/v1/embeddings"):
            response = httpx.post(old.url + path, json={"model": "ranker", "prompt": "Hi", "input": "Hi"})
            assert (response.status_code, response.json()["error"]["code"]) == (400, "unsupported_by_model")
        assert "Traceback" not in old.log
    finally:
        worker.close()


def test_a_new_frontend_serves_coheres_embed_from_an_old_worker(bus, versions, frontends):
    worker = bus.add_worker("--sim-abilities", "embed", name="embedder", command=versions["old"].command)
    try:
        versions["old"].assert_runs(worker)
        bus.wait_for_model("embedder")
        body = {"model": "embedder", "input": ["Hi"], "texts": ["Hi"], "input_type": "search_query"}
        by_new = httpx.post(frontends["new"].url + "/v2/embed", json=body, timeout=60).json()
        by_old = httpx.post(frontends["old"].url + "/v1/embeddings", json=body, timeout=60).json()
        assert by_new["embeddings"]["float"] == [by_old["data"][0]["embedding"]]
    finally:
        worker.close()


def test_a_history_without_the_commit_says_how_to_fetch_it(tmp_path):
    with pytest.raises(UnknownCommit, match=r"no commit 0000000 .*git fetch --unshallow"):
        export("0000000", tmp_path / "source")
