"""Codex and Claude Code, set up as docs/clients.md says, at work on a scripted model."""

import contextlib
import re

import pytest

from tests.support.agents import ClaudeCode, Codex, CodexOverHttp, TurnFailedError
from tests.support.agents_server import WINDOW, Server
from tests.support.documents import pdf
from tests.support.pictures import picture
from tests.support.scrapes import Scrape
from tests.support.tool_model import script

each_agent = pytest.mark.parametrize("kind", [Codex, ClaudeCode])
EVERY_TRANSPORT = [Codex, CodexOverHttp, ClaudeCode]


@pytest.fixture(scope="module")
def server(module_cluster):
    server = Server(module_cluster)
    server.add_worker("blind")
    server.add_worker("sighted", "--sim-abilities", "generate", "images")
    server.wait_for_model("blind")
    server.wait_for_model("sighted")
    return server


@pytest.fixture
def new_agent(server, tmp_path_factory):
    return lambda kind, model="blind": kind(
        tmp_path_factory.mktemp("agent"), server.frontend.url, model, server.unused_keys.pop()
    )


@pytest.fixture
def start(server, new_agent):
    """As `new_agent`, but the test fails if any request, on any route, gets an error."""
    errors = server.errors()
    yield new_agent
    assert server.errors() == errors


def text_of(tokens):
    return "The quick brown fox jumps over the lazy dog. " * (int(tokens) // 10)


def cached_share(record):
    return record["cached_tokens"] / record["prompt_tokens"]


def read_answer(agent, answer):
    """A call whose result makes the model say `answer`."""
    (agent.project / "notes.txt").write_text(script(answer))
    return agent.read("notes.txt")


@pytest.mark.parametrize("kind", EVERY_TRANSPORT)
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
@pytest.mark.parametrize(("model", "placeholders"), [("sighted", 0), ("blind", 2)])
def test_the_conversation_goes_on_after_a_tool_returns_an_image(server, start, kind, model, placeholders):
    def repairs():
        return Scrape(server.frontend).total("tokenbus_history_repairs_total", kind="image")

    agent, before = start(kind, model), repairs()
    (agent.project / "red.png").write_bytes(picture("red"))

    assert agent.ask(script(agent.read("red.png") + read_answer(agent, "I looked."))) == "I looked."
    assert agent.ask(script("Still here.")) == "Still here."

    assert "iVBORw0KGgo" in agent.saved_history, "a PNG in base64"
    assert cached_share(server.records_of(agent, 3)[2]) >= 0.9
    server.frontend.wait_until(lambda: repairs() == before + placeholders, "the count of repairs")


def test_with_a_route_claude_code_needs_no_model_variables(server, start):
    agent = start(ClaudeCode)
    agent.snippets["sh"] = re.sub(r"export \w+_MODEL=.*\n", "", agent.snippets["sh"])

    assert agent.ask(script(read_answer(agent, "It is 42."))) == "It is 42."

    assert {(each["model"][:7], each["served_model"]) for each in server.records_of(agent, 2)} == {
        ("claude-", "blind")
    }


def test_an_image_attached_for_a_text_model_costs_codex_only_that_turn(new_agent):
    agent = new_agent(Codex)
    (agent.project / "red.png").write_bytes(picture("red"))
    with pytest.raises(TurnFailedError, match="read images"):
        agent.ask(script("It is red."), "--image", "red.png")

    assert agent.ask(script("Still here.")) == "Still here."


@each_agent
def test_the_text_of_a_pdf_reaches_the_model(server, start, kind):
    """Claude Code sends the file as a document. Codex cannot, so it reads the file in its shell."""
    agent = start(kind)
    (agent.project / "report.pdf").write_bytes(pdf("A title page", script("Sales doubled.")))

    assert agent.ask(script(agent.read("report.pdf"))) == "Sales doubled."
    assert agent.ask(script("Still here.")) == "Still here."

    assert cached_share(server.records_of(agent, 3)[2]) >= 0.9


@each_agent
def test_a_conversation_that_outgrows_the_window_is_compacted_in_time(server, start, kind):
    agent = start(kind)

    for turn in range(6):
        assert agent.ask(text_of(WINDOW / 5.5) + script(f"Answer {turn}.")) == f"Answer {turn}."

    assert agent.has_compacted
    sizes = [record["prompt_tokens"] for record in server.records_of(agent, 7)]
    assert sizes[0] + 5 * (sizes[1] - sizes[0]) > WINDOW > max(sizes)


def test_a_codex_thread_that_overflowed_is_rescued_as_the_manual_says(new_agent):
    agent = new_agent(Codex)
    agent.ask(text_of(WINDOW / 2) + script("Read."))
    with pytest.raises(TurnFailedError, match="ran out of room"):
        agent.ask(text_of(WINDOW / 2) + script("A summary."))

    assert agent.ask(script("Rescued."), "-c", "model_auto_compact_token_limit=20000") == "Rescued."
    assert agent.ask(script("Still here.")) == "Still here."


def test_codex_does_a_task_on_one_websocket_and_shows_the_reasoning(server, start):
    def handshakes():
        return Scrape(server.frontend).total("tokenbus_requests_total", status="101")

    agent, before = start(Codex), handshakes()

    agent.ask(script("<think>I need the notes.</think>" + read_answer(agent, "Done.")))

    assert handshakes() == before + 1
    assert agent.events_of("error") == [], "Codex reports each retry and fall-back"
    assert agent.texts_of("reasoning") == ["I need the notes."]


@pytest.mark.parametrize("alias", ["haiku", "sonnet", "opus"])
def test_each_of_claude_codes_own_model_names_leads_to_the_served_model(server, start, alias):
    agent = start(ClaudeCode)

    assert agent.ask(script("Hello."), "--model", alias) == "Hello."

    assert {record["model"] for record in server.records_of(agent, 1)} == {"blind"}


def test_no_agent_notices_a_worker_killed_in_mid_turn(server, start):
    # It would take this worker half an hour.
    doomed = server.add_worker("mortal", step_ms=200)
    answer = " ".join(map(str, range(2000)))
    server.wait_for_model("mortal")
    agents = [start(kind, "mortal") for kind in EVERY_TRANSPORT]

    def total(process, name):
        return Scrape(process).total(f"tokenbus_{name}", model="mortal")

    with contextlib.ExitStack() as turns:
        for agent in agents:
            turns.enter_context(agent.asking(script(answer)))
        doomed.wait_until(lambda: total(doomed, "worker_running_jobs") == len(agents), "every turn")
        enough = total(doomed, "worker_generated_tokens_total") + 5 * len(agents)
        server.add_worker("mortal").wait_ready()
        doomed.wait_until(lambda: total(doomed, "worker_generated_tokens_total") >= enough, "some tokens")
        doomed.kill()

    assert total(server.frontend, "failovers_total") >= len(agents)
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
