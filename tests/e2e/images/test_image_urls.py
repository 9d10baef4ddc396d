"""Remote images come only from the hosts that the operator lists."""

from urllib.parse import quote

import pytest

from tests.support.pictures import chat_turn, picture, requests_with
from tokenbus_frontend.media.loader import ImageLoader
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.errors import StartupError


@pytest.fixture
def ask(post):
    def send(image):
        body = {"messages": [chat_turn("Hi", image)], "max_tokens": 8, "temperature": 0}
        return post("/v1/chat/completions", body, frontend=1).json()

    return send


def test_without_the_option_no_route_fetches(gallery, post):
    for path, (body, field) in requests_with(f"{gallery.unlisted.url}/red.png").items():
        reply = post(path, body)
        assert reply.status_code == 400, path
        assert f"`{field}`" in reply.text and "--allowed-media-hosts" in reply.text
    assert gallery.unlisted.connections == 0


def test_every_route_fetches_from_a_listed_host(gallery, post):
    for path, (body, _) in requests_with(f"{gallery.listed.url}/red.png").items():
        assert post(path, body, frontend=1).status_code == 200, path


def test_fetch_follows_redirects_with_no_proxy_password_or_cookie_and_is_not_logged(gallery, ask):
    fetched = ask(f"{gallery.listed.url}/to?{quote('/red.png?signature=private')}")
    assert fetched["choices"] == ask(picture("red"))["choices"]
    sent = {name.lower() for headers in gallery.listed.requests for name in headers}
    assert sent == {"host", "accept", "accept-encoding", "user-agent"}
    assert gallery.unlisted.connections == 0
    assert "signature" not in gallery.frontends[1].log


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("http://{unlisted}/red.png", "--allowed-media-hosts"),
        ("https://{unlisted}/red.png", "--allowed-media-hosts"),
        ("http://{unlisted}#@{listed}/red.png", "--allowed-media-hosts"),
        ("http://{listed}@{unlisted}/red.png", "user name"),
        ("http://{unlisted}\\@{listed}/red.png", "user name"),
        ("ftp://{listed}/red.png", "not http or https"),
        ("file://{file}", "not http or https"),
    ],
)
def test_anything_else_is_refused_unvisited_also_after_a_redirect(
    gallery, ask, tmp_path, url, reason, redirected
):
    (file := tmp_path / "red.png").write_bytes(picture("red"))
    url = url.format(listed=gallery.listed.host, unlisted=gallery.unlisted.host, file=file)
    error = ask(f"{gallery.listed.url}/to?{quote(url)}" if redirected else url)["error"]
    assert error["code"] == "image_url_not_allowed"
    assert reason in error["message"] and ("redirects to" in error["message"]) == redirected
    assert gallery.unlisted.connections == 0


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/loop", "redirects more than 5 times"),
        ("/missing", "answered 404"),
        ("/hang-up", "connection failed"),
        ("/endless", "--max-image-bytes"),
        ("/drip", "--media-fetch-seconds"),
        ("/page", "is not a PNG"),
        ("/compressed", "sent it compressed"),
        ("/a\nb", "is not valid"),
    ],
)
def test_listed_host_that_misbehaves_gives_a_clear_refusal(gallery, ask, path, reason):
    error = ask(gallery.listed.url + path)["error"]
    assert error["param"] == "messages[0].content[0].image_url.url"
    assert reason in error["message"] and "private words" not in error["message"]


@pytest.mark.parametrize(
    "entry", ["https://a.test", "a.test/x", "*.a.test", "a.test:x", "a.test:0", "a,b", ""]
)
def test_entry_that_is_no_host_stops_the_start(entry):
    with pytest.raises(StartupError, match="HOST:PORT"):
        ImageLoader(FrontendSettings(allowed_media_hosts=(entry,)))
