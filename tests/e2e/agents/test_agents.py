"""Codex and Claude Code, set up as docs/clients.md says, at work on a scripted model."""

import contextlib

import pytest

from tests.support.agents import ClaudeCode, Codex
from tests.support.agents_server import WINDOW, Server
from tests.support.pictures import picture
from tests.support.scrapes import Scrape
from tests.support.tool_model import script

AGENTS = [Codex, ClaudeCode]
each_agent = pytest.mark.parametrize("kind", AGENTS)


@pytest.fixture(scope="module")
def server(module_cluster):
    server = Server(module_cluster)
    server.add_worker("blind")
    server.add_worker("sighted", "--sim-abilities", "generate", "images")
    server.wait_for_model("blind")
    server.wait_for_model("sighted")
    return server


@pytest.fixture
def start(server, tmp_path_factory):
    """Starts a conversation. The test fails if any request of it, on any route, got an error."""
    errors = server.errors()
    yield lambda kind, model="blind": kind(
        tmp_path_factory.mktemp("agent"), server.frontend.url, model, server.unused_keys.pop()
    )
    assert server.errors() == errors


def cached_share(record):
    return record["cached_tokens"] / record["prompt_tokens"]


def read_answer(agent, answer):
    """A call whose result makes the model say `answer`."""
    (agent.project / "notes.txt").write_text(script(answer))
    return agent.read("notes.txt")


@each_agent
def test_a_tool_round_trip_and_the_next_turn_find_their_prompts_cached(server, start, kind):
    agent = start(kind)

    assert (
        agent.ask(script("<think>I need the notes.</think>" + read_answer(agent, "It is 42."))) == "It is 42."
    )
    assert agent.ask(script("You are welcome.")) == "You are welcome."

    call, result, next_turn = server.records_of(agent, 3)
    assert call["prompt_tokens"] < result["prompt_tokens"] < next_turn["prompt_tokens"]
    assert cached_share(result) >= 0.9
    assert cached_share(next_turn) >= 0.9


@each_agent
@pytest.mark.parametrize("model", ["sighted"])
def test_the_conversation_goes_on_after_a_tool_returns_an_image(server, start, kind, model):
    agent = start(kind, model)
    (agent.project / "red.png").write_bytes(picture("red"))

    assert agent.ask(script(agent.read("red.png") + read_answer(agent, "I looked."))) == "I looked."
    assert agent.ask(script("Still here.")) == "Still here."

    assert "iVBORw0KGgo" in agent.saved_history, "the agent took the PNG as an image"
    assert cached_share(server.records_of(agent, 3)[2]) >= 0.9


@each_agent
def test_a_conversation_that_outgrows_the_window_is_compacted_in_time(server, start, kind):
    agent = start(kind)
    # Ten tokens a sentence, so six turns are more than the window.
    long_text = "The quick brown fox jumps over the lazy dog. " * (WINDOW // 55)

    for turn in range(6):
        assert agent.ask(long_text + script(f"Answer {turn}.")) == f"Answer {turn}."

    assert agent.has_compacted
    sizes = [record["prompt_tokens"] for record in server.records_of(agent, 7)]
    assert sizes[0] + 5 * (sizes[1] - sizes[0]) > WINDOW > max(sizes)


@pytest.mark.parametrize("alias", ["haiku", "sonnet", "opus"])
def test_each_of_claude_codes_own_model_names_leads_to_the_served_model(server, start, alias):
    agent = start(ClaudeCode)

    assert agent.ask(script("Hello."), "--model", alias) == "Hello."

    assert {record["model"] for record in server.records_of(agent, 1)} == {"blind"}


def test_neither_agent_notices_a_worker_killed_in_mid_turn(server, start):
    # It would take this worker half an hour.
    doomed = server.add_worker("mortal", step_ms=200)
    answer = " ".join(map(str, range(2000)))
    server.wait_for_model("mortal")
    agents = [start(kind, "mortal") for kind in AGENTS]

    def total(process, name):
        return Scrape(process).total(f"tokenbus_{name}", model="mortal")

    with contextlib.ExitStack() as turns:
        for agent in agents:
            turns.enter_context(agent.asking(script(answer)))
        doomed.wait_until(lambda: total(doomed, "worker_running_jobs") == 2, "both turns")
        enough = total(doomed, "worker_generated_tokens_total") + 10
        server.add_worker("mortal").wait_ready()
        doomed.wait_until(lambda: total(doomed, "worker_generated_tokens_total") >= enough, "some tokens")
        doomed.kill()

    assert total(server.frontend, "failovers_total") >= 2
    for agent in agents:
        assert agent.answer == answer
        assert [record["outcome"] for record in server.records_of(agent, 1)] == ["completed"]


def test_an_agent_has_no_route_out_and_none_of_this_machines_variables(start, monkeypatch):
    monkeypatch.setenv("A_SECRET_OF_THIS_MACHINE", "hush")
    agent = start(Codex)
    (agent.project / "notes.txt").write_text(script("Done."))

    agent.ask(script(agent.shell("env >variables; cat /proc/net/route >routes; cat notes.txt")))

    variables = (agent.project / "variables").read_text()
    assert f"HOME={agent.home}\n" in variables
    assert "hush" not in variables
    assert (agent.project / "routes").read_text().splitlines()[1:] == []
