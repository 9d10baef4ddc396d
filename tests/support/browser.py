"""Real Chromium, and the console as a user works it."""

import contextlib
import re
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support.deploy_tools import find_tool

_DEADLINE_MS = 60_000
_FLAGS = ["--disable-gpu", "--disable-quic"]
# It logs each 4xx and lost connection, however well a page handles it, and a focus that beat `autofocus`.
_CHROMIUMS_OWN = ("Failed to load resource", "Autofocus processing was blocked")
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
PHONE_ON_ITS_SIDE = PHONE | {"viewport": {"width": 740, "height": 340}}


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=_DEADLINE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_tool("chromium"), args=_FLAGS)


class Tab:
    """A page, with all that it requested and complained of."""

    def __init__(self, browser, url, **options):
        self.url = url
        self.requests, self.complaints = [], []
        self.page = page = browser.new_page(**options)
        page.set_default_timeout(_DEADLINE_MS)
        page.on("request", lambda request: self.requests.append(request))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("console", self._note)
        page.goto(url)

    def _note(self, message):
        if not message.text.startswith(_CHROMIUMS_OWN):
            self.complaints.append(message.text)

    def assert_clean(self):
        assert not self.complaints, self.complaints
        assert {urlsplit(request.url).netloc for request in self.requests} == {urlsplit(self.url).netloc}

    @property
    def last_body(self):
        return next(each for each in reversed(self.requests) if each.method == "POST").post_data_json

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def use_key(self, key):
        self.page.get_by_role("textbox", name="API key").fill(key)
        self.page.keyboard.press("Enter")

    def send(self, text):
        """Returns the reply, as soon as it is on the page."""
        reply = self.page.locator(".reply").nth(self.page.locator(".reply").count())
        self.page.get_by_label("Message").fill(text)
        self.button("Send").click()
        return reply

    def ask(self, text, ends="done"):
        reply = self.send(text)
        expect(reply).not_to_have_attribute("data-state", "streaming")
        assert reply.get_attribute("data-state") == ends, reply.text_content()
        return reply

    def configure(self, **values):
        self.button("Settings").click()
        for name, value in values.items():
            self.page.get_by_label(name.replace("_", " ")).fill(str(value))
        self.button("Settings").click()

    def card_rows(self):
        """The text of the open card's rows: token, probability and logprob."""
        expect(self.page.get_by_role("tooltip")).to_be_visible()
        rows = [row.locator("td").all_text_contents() for row in self.page.locator("#card tbody tr").all()]
        return [(token, probability, logprob) for token, _, probability, logprob in rows]


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def figures(reply):
    pairs = [
        re.fullmatch(r"(\D+) (\d.*)", text) for text in reply.locator(".figures > *").all_text_contents()
    ]
    return dict(pair.groups() for pair in pairs)
