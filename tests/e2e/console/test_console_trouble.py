"""The console in Chromium, with keys, a proxy, errors and processes that come and go."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import tool_model
from tests.support.browser import PHONE, PHONE_ON_ITS_SIDE, figures, middle
from tests.support.cluster import Cluster
from tests.support.deploy_tools import find_tool
from tests.support.keys import entry, secret_of
from tests.support.processes import free_port, try_get, wait_until
from tests.support.tool_model import script

NGINX = """
daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{
        listen 127.0.0.1:{port};
        proxy_http_version 1.1;
        location /llm/ {{ proxy_pass {frontend.url}/; }}
        location /admin/ {{ proxy_pass {frontend.admin_url}/; }}
    }}
}}
"""


@pytest.fixture(scope="module")
def paced(tmp_path_factory):
    """A worker slow enough that an answer without a script streams for minutes, and with room for one."""
    with Cluster(tmp_path_factory.mktemp("paced")) as cluster:
        options = ["--sim-step-ms", 100, "--max-num-seqs", 1, *tool_model.worker_arguments(cluster.folder)]
        cluster.add_worker(*options, wait=False)
        cluster.add_frontend()
        cluster.wait_for_model("agent")
        yield cluster


@pytest.fixture(scope="module")
def keyed(paced):
    """The address of a console on that worker's bus, behind keys."""
    keys = paced.folder / "keys.toml"
    keys.write_text(
        entry("first")
        + entry("second")
        + entry("slow", requests_per_minute=1)
        + entry("barred", models=["absent"])
    )
    return f"{paced.add_frontend('--api-keys', keys).url}/console"


@pytest.fixture
def beside(paced, cluster):
    """A place for a test's own processes on that worker's bus."""
    own = cluster(nats=False)
    own.nats_url = paced.nats_url
    return own


def start_streaming(tab, question="Go on and on"):
    reply = tab.send(question)
    expect(reply.locator(".token").nth(3)).to_be_visible()
    expect(reply).to_have_attribute("data-state", "streaming")
    return reply


def test_stop_ends_the_stream_on_the_worker_and_keeps_what_was_said(open_tab, paced):
    tab = open_tab(f"{paced.url}/console")
    tab.configure(Max_tokens=8000)
    reply = start_streaming(tab)
    tab.page.get_by_role("button", name="Stop").click()
    expect(reply).to_contain_text("Stopped.")
    assert float(figures(reply)["tokens/s"]) > 0
    wait_until(
        lambda: not httpx.get(f"{paced.frontend.admin_url}/fleet.json").json()["workers"][0]["running"]
    )

    tab.ask(script("Yes"))
    assert tab.last_body["messages"][1]["content"] == reply.locator(".answer").text_content()


def test_stop_shows_the_exact_usage_and_keeps_the_focus(open_tab, paced):
    tab = open_tab(f"{paced.url}/console")
    reply = start_streaming(tab, script("鱻 🦩 " + "word " * 900))
    tab.button("Stop").press("Enter")
    expect(reply).to_contain_text("Stopped.")
    seen = figures(reply)

    # The same request, cut at the number shown, must give the text shown.
    cut = {"stream": False, "stream_options": None, "max_completion_tokens": int(seen["completion"])}
    answer = httpx.post(f"{paced.url}/v1/chat/completions", json=tab.last_body | cut, timeout=60).json()
    assert answer["choices"][0]["message"]["content"] == reply.locator(".answer").text_content()
    assert answer["usage"]["prompt_tokens"] == int(seen["prompt"].replace(",", ""))
    assert not {"cached", "reasoning"} & set(seen)
    expect(tab.page.get_by_label("Message")).to_be_focused()


def test_a_queued_question_says_so_and_stays_in_the_conversation_when_stopped(open_tab, paced):
    ahead, tab = open_tab(f"{paced.url}/console"), open_tab(f"{paced.url}/console")
    assert "Queued" not in start_streaming(ahead).text_content()
    reply = tab.send("First")
    wait_until(lambda: httpx.get(f"{paced.frontend.admin_url}/fleet.json").json()["models"][0]["queued"])
    expect(reply.get_by_text("Queued")).to_be_visible()
    tab.button("Stop").click()
    expect(reply).to_have_attribute("data-state", "stopped")
    expect(reply.get_by_text("Queued")).to_be_hidden()
    assert figures(reply) == {}

    ahead.button("Stop").click()
    tab.ask(script("Yes"))
    assert [message["content"] for message in tab.last_body["messages"]] == ["First", script("Yes")]


def test_a_question_stopped_in_its_reasoning_stays_in_the_conversation(open_tab, paced):
    tab, question = open_tab(f"{paced.url}/console"), script("<think>" + "word " * 900)
    reply = tab.send(question)
    expect(reply.get_by_text("Reasoning…")).to_be_visible()
    tab.button("Stop").click()
    tab.ask(script("Yes"))
    assert tab.last_body["messages"][:2] == [
        {"role": "user", "content": question},
        {"role": "assistant", "content": "", "reasoning_content": reply.locator(".thoughts").text_content()},
    ]


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["click", "tap"])
def test_pressing_send_twice_gives_one_whole_answer(open_tab, paced, screen):
    tab = open_tab(f"{paced.url}/console", **screen)
    tab.page.get_by_label("Message").fill(script("one two three four five"))
    tab.button("Send").click(trial=True)
    place = middle(tab.button("Send"))
    if screen:
        tab.page.touchscreen.tap(*place)
        tab.page.touchscreen.tap(*place)
    else:
        tab.page.mouse.dblclick(*place)
    expect(tab.page.locator(".reply")).to_have_attribute("data-state", "done")
    expect(tab.page.get_by_label("Message")).to_be_focused()


@pytest.mark.parametrize("screen", [{}, PHONE, PHONE_ON_ITS_SIDE], ids=["desktop", "phone", "on its side"])
def test_with_settings_open_the_chat_has_room_and_follows_the_answer(open_tab, paced, screen):
    tab = open_tab(f"{paced.url}/console", **screen)
    tokens = start_streaming(tab, script("a b\n" * 300)).locator(".token")
    tab.button("Settings").click()
    assert tab.page.locator("main").bounding_box()["height"] > 200
    # Only following can bring a later line into view.
    expect(tokens.nth(tokens.count() + 9)).to_be_attached()
    tab.button("Stop").click()
    expect(tab.page.locator(".figures")).to_be_in_viewport()
    expect(tab.page.get_by_label("Alternatives")).to_be_in_viewport()


def test_a_reader_who_scrolled_up_is_left_there(open_tab, paced):
    tab = open_tab(f"{paced.url}/console")
    tokens = start_streaming(tab, "line\n" * 60).locator(".token")
    tab.page.locator("main").evaluate("node => node.scrollTo(0, 0)")
    tab.button("Settings").click()
    expect(tokens.nth(tokens.count() + 3)).to_be_attached()
    assert tab.page.locator("main").evaluate("node => node.scrollTop") == 0


def test_new_chat_forgets_an_answer_that_is_still_streaming(open_tab, paced):
    tab = open_tab(f"{paced.url}/console")
    start_streaming(tab)
    tab.page.get_by_role("button", name="New chat").click()
    tab.ask(script("Yes"))
    assert len(tab.last_body["messages"]) == 1


def test_a_refusal_is_shown_and_the_question_can_be_sent_again(open_tab, paced):
    tab = open_tab(f"{paced.url}/console")
    tab.configure(Temperature=1000)
    reply = tab.ask(script("Yes"), ends="failed")
    words = "Temperature must be from 0 to 2, got 1000.0. Change it in Settings."
    expect(reply.get_by_role("alert")).to_have_text(words)
    expect(reply).to_contain_text("left out of the conversation")
    expect(tab.page.get_by_label("Message")).to_have_value(script("Yes"))

    tab.configure(Temperature="")
    tab.ask(script("Yes"))
    assert len(tab.last_body["messages"]) == 1


@pytest.mark.parametrize("screen", [{}, PHONE_ON_ITS_SIDE], ids=["desktop", "on its side"])
def test_a_long_message_that_does_not_fit_gets_plain_words_in_view(open_tab, paced, screen):
    tab = open_tab(f"{paced.url}/console", **screen)
    alert = tab.ask(("1 " * 150 + "\n") * 30, ends="failed").get_by_role("alert")
    expect(alert).to_be_in_viewport(ratio=1)
    words = r"^The conversation is too long for this model: it has \d+ tokens, and 8191 fit\. Shorten your"
    expect(alert).to_have_text(re.compile(words))


def test_a_proxys_own_error_page_gets_plain_words(open_tab, paced):
    tab = open_tab(f"{paced.url}/console")
    tab.page.route("**/chat/completions", lambda route: route.fulfill(status=502, body="<h1>Bad</h1>"))
    alert = tab.ask("Hello?", ends="failed").get_by_role("alert")
    expect(alert).to_have_text("The server, or a proxy before it, gave error 502.")


def test_a_switch_of_model_that_the_user_did_not_make_is_told(open_tab, paced):
    def without_the_first(route):
        response = route.fetch()
        route.fulfill(response=response, json={"data": response.json()["data"][1:]})

    tab = open_tab(f"{paced.url}/console")
    expect(tab.page.get_by_label("Model")).to_have_value("agent")
    tab.page.route("**/v1/models", without_the_first)
    tab.page.get_by_label("Model").focus()
    expect(tab.page.get_by_role("status")).to_have_text("agent is not available any more. Switched to m.")


def test_an_error_after_the_200_is_shown(open_tab, beside):
    frontend = beside.add_frontend("--drain-seconds", 0)
    reply = start_streaming(open_tab(f"{frontend.url}/console"))
    frontend.terminate()
    expect(reply.get_by_role("alert")).to_have_text("The answer broke off. The server is shutting down.")


def test_a_cut_stream_is_a_failure(open_tab, beside):
    frontend = beside.add_frontend()
    tab = open_tab(f"{frontend.url}/console")
    reply = start_streaming(tab)
    frontend.kill()
    expect(reply.get_by_role("alert")).to_have_text("The connection ended before the answer did.")
    expect(tab.ask("Hello?", ends="failed")).to_contain_text("The server cannot be reached.")


def test_a_stream_that_a_proxy_ends_tidily_but_early_is_a_failure(open_tab, paced):
    def drop_the_end(route):
        response = route.fetch()
        route.fulfill(response=response, body=response.text().removesuffix("data: [DONE]\n\n"))

    tab = open_tab(f"{paced.url}/console")
    tab.page.route("**/chat/completions", drop_the_end)
    expect(tab.ask(script("Yes"), ends="failed")).to_contain_text("The connection ended")


def test_both_pages_work_under_a_path_prefix(open_tab, paced, beside):
    port = free_port()
    config = beside.folder / "nginx.conf"
    config.write_text(NGINX.format(port=port, frontend=paced.frontend))
    nginx = beside.spawn("nginx", find_tool("nginx"), "-e", "stderr", "-p", beside.folder, "-c", config)
    nginx.wait_until(lambda: try_get(f"http://127.0.0.1:{port}/llm/ready"), "nginx to listen")

    expect(open_tab(f"http://127.0.0.1:{port}/llm/console").ask(script("Yes"))).to_contain_text("Yes")
    expect(open_tab(f"http://127.0.0.1:{port}/admin/fleet").page.locator("#models")).to_contain_text("agent")


def test_a_key_is_asked_for_and_travels_only_in_its_header(open_tab, keyed):
    tab, key = open_tab(keyed), secret_of("first")
    page, heading = tab.page, tab.page.get_by_role("heading", level=2)

    expect(heading).to_have_text("This server needs an API key")
    expect(page.get_by_text("Ask whoever runs this server")).to_contain_text("tokenbus keys add")
    expect(tab.button("Send")).to_be_disabled()
    for attempt, outcome in [("wrong", "That key was refused"), (f" {key} ", "Ask anything")]:
        tab.use_key(attempt)
        expect(heading).to_have_text(outcome)
    page.reload()
    tab.ask(script("Yes"))
    assert not any(key in each.url + (each.post_data or "") for each in tab.requests)
    assert key not in page.url + page.content() + str(page.context.storage_state())


def test_another_key_starts_a_new_chat(open_tab, keyed):
    tab = open_tab(keyed)
    tab.use_key(secret_of("first"))
    start_streaming(tab)
    tab.button("Stop").click()
    tab.button("Settings").click()
    tab.button("Forget API key").click()
    expect(tab.page.get_by_role("heading", level=2)).to_have_text("This server needs an API key")
    assert tab.page.locator(".question").count() == 0
    tab.use_key(secret_of("second"))
    tab.ask(script("Yes"))
    assert len(tab.last_body["messages"]) == 1


def test_a_key_that_may_use_no_model_is_told_so_and_can_be_replaced(open_tab, keyed):
    tab = open_tab(keyed)
    for name, outcome in [("barred", "No model for this key"), ("first", "Ask anything")]:
        tab.use_key(secret_of(name))
        expect(tab.page.get_by_role("heading", level=2)).to_have_text(outcome)
    expect(tab.page.get_by_label("Message")).to_be_focused()


def test_a_rate_limit_tells_the_wait_once(open_tab, keyed):
    tab = open_tab(keyed)
    tab.use_key(secret_of("slow"))
    tab.ask(script("Yes"))
    alert = tab.ask(script("Yes"), ends="failed").get_by_role("alert")
    expect(alert).to_have_text(re.compile(r"^Rate limit reached: [^.]+ minute\. Try again in \d+ seconds\.$"))
