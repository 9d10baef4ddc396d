import re

import anthropic
import openai
import pytest

from tests.support.every_route import GENERATING_PATHS, carrying, speaker_for
from tests.support.keys import bearer, entry, secret_of
from tests.support.processes import wait_until
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.server.routes import ROUTES

HELLO = [{"role": "user", "content": "Hello"}]
METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS")


def filled(path):
    return re.sub(r"\{.*?\}", "x", path)


def test_no_route_but_the_probes_and_the_console_is_open_by_any_method_or_spelling(site, http):
    paths = {filled(path) for route in ROUTES for path in route.paths} | {"/health", "/ready", "/metrics"}
    answered = {
        (method, path + slash)
        for path in paths
        for slash in ("", "/")
        for method in METHODS
        if http.request(method, site.url + path + slash).status_code != 401
    }
    open_paths = ("/health", "/ready", "/console")
    assert answered == {(method, path) for method in ("GET", "HEAD") for path in open_paths}


def test_each_route_refuses_a_wrong_key_in_its_own_shape_and_takes_a_right_one(site, http):
    error = ApiError(401, "The API key is not valid", code="invalid_api_key")
    for route in ROUTES:
        method = route.method
        for path in set(route.paths) - {"/console"}:
            url = site.url + filled(path)
            refusal = http.request(method, url, headers=bearer("nobody"), content="{")
            assert (refusal.status_code, refusal.json()) == (401, route.error_shape(error))
            assert http.request(method, url, headers=bearer("a"), content="{").status_code in (200, 400, 404)
    assert secret_of("a") not in site.frontend.log
    assert secret_of("nobody") not in site.frontend.log


def test_without_a_key_a_wrong_method_a_slash_and_an_unknown_path_look_alike(site, http):
    urls = [site.url + path for path in ("/v1/messages", "/api/tags/?a=b", "/nothing")]
    assert len({http.get(url).text for url in urls}) == 1
    wrong_method, slash, unknown = [http.get(url, headers=bearer("a")) for url in urls]
    assert (wrong_method.status_code, wrong_method.headers["allow"]) == (405, "POST")
    assert (slash.status_code, slash.headers["location"]) == (307, "/api/tags?a=b")
    assert unknown.status_code == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": "bearer  KEY"}, 200),
        ({"authorization": "Bearer junk", "x-api-key": "KEY"}, 200),
        ({"x-api-key": "junk", "authorization": "Bearer KEY"}, 200),
        ({"authorization": "Basic KEY"}, 401),
        ({"authorization": "Bearer", "x-api-key": ""}, 401),
        ({"x-api-key": "HASH"}, 401),
    ],
)
def test_either_header_may_hold_the_key(site, http, headers, status):
    digest = entry("a").split('"')[-2]
    sent = {
        name: text.replace("KEY", secret_of("a")).replace("HASH", digest) for name, text in headers.items()
    }
    assert http.get(f"{site.url}/v1/models", headers=sent).status_code == status


def test_the_sdks_send_their_keys_and_recognise_a_refusal(site):
    client = anthropic.Anthropic(base_url=site.url, api_key=secret_of("a"))
    assert client.messages.create(model="smol", max_tokens=2, messages=HELLO).usage.output_tokens == 2
    with pytest.raises(anthropic.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    client = openai.OpenAI(base_url=f"{site.url}/v1", api_key=secret_of("a"))
    assert client.chat.completions.create(model="smol", messages=HELLO).usage.completion_tokens == 2
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_a_model_outside_a_keys_list_looks_like_one_that_does_not_exist(site, http):
    bodies = {path: speaker_for(path).body(HELLO, [1, 2]) for path in GENERATING_PATHS}
    bodies |= {path: {"messages": HELLO} for path in ("/tokenize", "/v1/messages/count_tokens", "/api/show")}
    bodies |= {"/detokenize": {"tokens": [1]}, "/v1/responses/input_tokens": {"input": "Hello"}}
    for path, body in bodies.items():
        allowed, hidden, unknown, default = [
            http.post(site.url + path, headers=bearer("narrow"), **carrying({**body, "model": model}))
            for model in ("alias", "smol", "nosuch", None)
        ]
        assert (allowed.status_code, hidden.status_code) == (200, 404), path
        assert hidden.text == unknown.text.replace("nosuch", "smol")
        needs_model = path in GENERATING_PATHS and path != "/inference/v1/generate"
        assert default.status_code == (400 if needs_model else 200), path
        assert "smol" not in allowed.text + default.text, path
    for path in ("/v1/models", "/api/tags", "/api/ps"):
        listing = http.get(site.url + path, headers=bearer("narrow")).text
        assert "alias" in listing and "smol" not in listing
    for path in ("/v1/models/smol", "/tokenizer_info?model=smol"):
        assert http.get(site.url + path, headers=bearer("narrow")).status_code == 404


def test_the_prefix_cache_is_a_keys_own_whatever_salt_another_sends(site, http):
    def is_cached(name, salt=None):
        body = {"prompt": list(range(100, 200)), "cache_salt": salt}
        usage = http.post(f"{site.url}/v1/completions", headers=bearer(name), json=body).json()["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"] > 0

    assert [is_cached("ab"), is_cached("ab")] == [False, True]
    assert not any(is_cached("a", salt) for salt in (None, "b", "ab", "2:ab"))
    assert is_cached("a", "b")


def test_a_stored_response_is_its_keys_own_and_survives_a_new_secret(site, http):
    responses = f"{site.url}/v1/responses"
    id = http.post(responses, headers=bearer("rotated"), json={"input": "Hi", "store": True}).json()["id"]
    sequel = {"input": "More", "previous_response_id": id}
    for method, path in (("GET", id), ("GET", f"{id}/input_items"), ("DELETE", id)):
        assert http.request(method, f"{responses}/{path}", headers=bearer("a")).status_code == 404
    assert http.post(responses, headers=bearer("a"), json=sequel).status_code == 404

    rotated = site.keys.read_text().replace(entry("rotated"), entry("rotated", secret_of("new")))
    site.keys.write_text("[keys")
    site.frontend.wait_for_log("The last good version stays in force")
    assert http.get(f"{responses}/{id}", headers=bearer("rotated")).status_code == 200
    site.keys.write_text(rotated)
    wait_until(lambda: http.get(f"{responses}/{id}", headers=bearer("rotated")).status_code == 401)
    assert http.post(responses, headers=bearer("new"), json=sequel).status_code == 200
