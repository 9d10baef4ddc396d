"""The console in Chromium, while all goes well."""

import math
import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, PHONE_ON_ITS_SIDE, figures, middle
from tests.support.tool_model import script

VISIBLE = str.maketrans({" ": "␣", "\n": "\\n"})
MARKUP = '<img src="x" onerror="alert(1)"></script><b>bold</b> &amp; <a href="/">link</a>'


@pytest.fixture
def tab(open_tab, agent_cluster):
    return open_tab(f"{agent_cluster.url}/console")


def api_answer(cluster, tab):
    """What the API says, unstreamed, to the page's last request."""
    body = tab.last_body | {"stream": False, "stream_options": None, "return_token_ids": False}
    return httpx.post(f"{cluster.url}/v1/chat/completions", json=body, timeout=60).json()


def shown(candidate):
    probability = math.exp(candidate["logprob"])
    return pytest.approx((100 * probability, candidate["logprob"]), abs=0.051)


def numbers(rows):
    return [(float(probability.rstrip("%")), float(logprob)) for _, probability, logprob in rows]


def background(locator):
    return locator.evaluate("node => getComputedStyle(node).backgroundColor")


def test_each_token_has_the_legends_shade_and_the_apis_alternatives(tab, agent_cluster):
    tokens = tab.ask(script("The quick brown fox jumps over the lazy dog")).locator(".token")
    entries = api_answer(agent_cluster, tab)["choices"][0]["logprobs"]["content"]
    assert tokens.all_text_contents() == [entry["token"] for entry in entries]

    legend = {
        background(swatch): [int(end) for end in re.findall(r"\d+", swatch.text_content())]
        for swatch in tab.page.locator("#legend [data-band]").all()
    }
    assert len(legend) == 5
    assert len({background(token) for token in tokens.all()}) > 1
    for token, entry in zip(tokens.all(), entries, strict=True):
        least, most = legend[background(token)]
        assert least <= 100 * math.exp(entry["logprob"]) <= most
        token.hover()
        rows, alternatives = tab.card_rows(), entry["top_logprobs"]
        assert len(rows) == 5
        assert [row[0] for row in rows] == [each["token"].translate(VISIBLE) for each in alternatives]
        assert numbers(rows) == [shown(each) for each in alternatives]

    tab.page.get_by_role("heading", level=1).hover()
    expect(tab.page.get_by_role("tooltip")).to_be_hidden()


def test_tokens_that_share_a_character_are_one_span(tab, agent_cluster):
    text = "a 鱻 b 🦩🦩 é"
    tab.configure(Alternatives=0)
    tokens = tab.ask(script(text)).locator(".token")
    entries = api_answer(agent_cluster, tab)["choices"][0]["logprobs"]["content"]
    assert "".join(tokens.all_text_contents()) == text
    assert tokens.count() < len(entries)

    for token in tokens.all():
        token.hover()
        rows = tab.card_rows()
        own, entries = entries[: len(rows)], entries[len(rows) :]
        assert b"".join(bytes(entry["bytes"]) for entry in own).decode() == token.text_content()
        assert numbers(rows) == [shown(entry) for entry in own]
        assert "\ufffd" not in tab.page.locator("body").text_content()
    assert entries == []


def test_reasoning_is_folded_and_shaded_and_usage_is_the_apis(tab, agent_cluster):
    question = "Think it over. " * 20 + script("<think>Let me see.</think>It is four.")
    tab.ask(question)
    tab.page.get_by_role("button", name="New chat").click()
    reply = tab.ask(question)
    expect(reply.locator(".answer")).to_have_text("It is four.")
    expect(reply.locator(".thoughts")).to_be_hidden()
    reply.get_by_text("Reasoning", exact=True).click()
    expect(reply.locator(".thoughts")).to_be_visible()
    assert reply.locator(".thoughts .token").all_text_contents() == ["Let", " me", " see", "."]

    usage, seen = api_answer(agent_cluster, tab)["usage"], figures(reply)
    expected = {
        "prompt": usage["prompt_tokens"],
        "cached": usage["prompt_tokens_details"]["cached_tokens"],
        "completion": usage["completion_tokens"],
        "reasoning": usage["completion_tokens_details"]["reasoning_tokens"],
    }
    assert all(expected.values())
    assert {name: int(seen[name]) for name in expected} == expected
    assert re.fullmatch(r"[\d,]+ ms", seen["first token"])


def test_a_request_carries_the_settings_and_the_earlier_turns(tab):
    tab.ask(script("<think>Hm.</think>One."))
    tab.page.get_by_label("Model").select_option("m")
    expect(tab.page.get_by_role("status")).to_have_text("Switched to m.")
    tab.configure(System_prompt="Be brief.", Temperature=0, Max_tokens=2)
    reply = tab.ask(script("Two and three"))

    body = tab.last_body
    assert (body["model"], body["temperature"], body["max_completion_tokens"]) == ("m", 0, 2)
    assert body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": script("<think>Hm.</think>One.")},
        {"role": "assistant", "content": "One.", "reasoning_content": "Hm."},
        {"role": "user", "content": script("Two and three")},
    ]
    expect(reply.locator(".answer")).to_have_text("Two and")
    expect(reply).to_contain_text("Reached the token limit")


def test_markup_in_questions_reasoning_and_answers_stays_text(tab):
    reply = tab.ask(script(f"<think>{MARKUP}</think>{MARKUP}"))
    assert reply.locator(".thoughts").text_content() == reply.locator(".answer").text_content() == MARKUP
    assert MARKUP in tab.page.locator(".question").text_content()
    assert tab.page.locator("body :is(img, a, script), :is(.question, .answer, .thoughts) b").count() == 0


def test_the_keyboard_reaches_every_token(tab):
    tab.page.get_by_role("button", name="Send").click(trial=True)
    tab.page.keyboard.type(script("one two three"))
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator(".reply")).to_have_attribute("data-state", "done")
    for key, token in [
        ("Shift+Tab", "one"),
        ("ArrowRight", "␣two"),
        ("End", "␣three"),
        ("ArrowLeft", "␣two"),
    ]:
        tab.page.keyboard.press(key)
        assert tab.card_rows()[0][0] == token
    tab.page.keyboard.press("Escape")
    expect(tab.page.get_by_role("tooltip")).to_be_hidden()


def test_on_a_phone_a_tap_opens_a_card_that_fits(open_tab, agent_cluster):
    tab = open_tab(f"{agent_cluster.url}/console", **PHONE)
    tokens = tab.ask(script("one two three four five six seven " + "x" * 200)).locator(".token")
    tokens.nth(6).tap()
    assert tab.card_rows()[0][0] == "␣seven"
    box = tab.page.get_by_role("tooltip").bounding_box()
    assert 0 <= box["x"] <= 360 - box["width"]
    assert tab.page.locator("main").evaluate("node => node.scrollWidth") == 360


def test_a_card_over_the_header_takes_the_tap(open_tab, agent_cluster):
    tab = open_tab(f"{agent_cluster.url}/console", **PHONE)
    tab.configure(Alternatives=20)
    reply = tab.ask(script("line\n" * 30 + "one two three four five"))
    reply.locator(".token").last.tap()
    card = tab.page.get_by_role("tooltip")
    box, (x, y) = card.bounding_box(), middle(tab.button("New chat"))
    assert box["x"] < x < box["x"] + box["width"]
    assert box["y"] < y < box["y"] + box["height"]
    tab.page.touchscreen.tap(x, y)
    assert reply.is_visible()
    assert card.is_visible()

    tab.page.locator("#legend").tap()
    expect(card).to_be_hidden()


@pytest.mark.parametrize("means", ["touch", "mouse", "keyboard"])
def test_a_card_too_tall_for_the_screen_scrolls(open_tab, agent_cluster, means):
    screen = PHONE_ON_ITS_SIDE if means == "touch" else {"viewport": PHONE_ON_ITS_SIDE["viewport"]}
    tab = open_tab(f"{agent_cluster.url}/console", **screen)
    tab.configure(Alternatives=20)
    token = tab.ask(script("Yes")).locator(".token")
    {"touch": token.tap, "mouse": token.hover, "keyboard": token.focus}[means]()
    page, card = tab.page, tab.page.get_by_role("tooltip")
    last_row = card.locator("tbody tr").nth(19)
    expect(card).to_be_in_viewport(ratio=1)
    expect(last_row).not_to_be_in_viewport()

    x, y = middle(card)
    if means == "touch":
        finger = page.context.new_cdp_session(page)
        for _ in range(4):
            for kind, points in [("Start", [50]), ("Move", [0]), ("Move", [-50]), ("End", [])]:
                touches = [{"x": x, "y": y + offset} for offset in points]
                finger.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})
    elif means == "mouse":
        page.mouse.move(middle(token)[0], y, steps=20)
        page.mouse.wheel(0, 1000)
    else:
        for _ in range(10):
            page.keyboard.press("ArrowDown")
    expect(last_row).to_be_in_viewport()


def test_a_mouse_reaches_the_tokens_beneath_a_card_that_fits(tab):
    tokens = tab.ask(script("one\nsecond")).locator(".token")
    tokens.first.hover()
    tab.page.mouse.move(*middle(tokens.last))
    assert tab.card_rows()[0][0] == "second"


def test_the_page_follows_a_long_answer(tab):
    expect(tab.ask(script("line\n" * 200)).locator(".figures")).to_be_in_viewport()


def test_the_policy_allows_only_the_pages_own_code(agent_cluster):
    for url in (f"{agent_cluster.url}/console", f"{agent_cluster.frontend.admin_url}/fleet"):
        policy = httpx.get(url).headers["content-security-policy"]
        rules = dict(rule.split(" ", 1) for rule in policy.split("; "))
        assert (rules["default-src"], rules["connect-src"]) == ("'none'", "'self'")
        assert all(re.fullmatch(r"'sha256-\S+'", rules[name]) for name in ("script-src", "style-src"))


@pytest.mark.parametrize(
    ("text", "max_tokens"), [("a 鱻", 3), ("<think>a.</think>.b", 99), ("<think>é鱻</think>\n\n鱻 <b", 99)]
)
def test_the_text_is_the_apis_where_tokens_straddle_a_marker_or_the_end(tab, agent_cluster, text, max_tokens):
    tab.configure(Max_tokens=max_tokens)
    reply = tab.ask(script(text))
    message = api_answer(agent_cluster, tab)["choices"][0]["message"]
    assert "".join(reply.locator(".answer .token").all_text_contents()) == message["content"]
    assert "".join(reply.locator(".thoughts .token").all_text_contents()) == message.get(
        "reasoning_content", ""
    )
