"""Every route refuses a bad image before its 200, by the name that the client gave it."""

import pytest
from PIL import Image

from tests.support.pictures import chat_turn, encoded, noise, picture, requests_with

CHAT = "/v1/chat/completions"
BAD = {
    "not an image": (b"%PDF-1.7 and so on", "is not a PNG, JPEG, WebP or GIF"),
    "another format": (picture("red", format="TIFF"), "is not a PNG, JPEG, WebP or GIF"),
    "only a signature": (b"\x89PNG", "damaged or cut short"),
    "cut short": (noise(64)[:6000], "damaged or cut short"),
    "pixels": (encoded(Image.new("1", (2001, 2000))), "--max-image-pixels"),
    "bytes": (noise(1010), "--max-image-bytes"),
    "bad base64": ("data:image/png;base64,@@@@", "is not valid base64"),
    "no base64": ("data:image/png,abc", "must be a data URL in base64"),
}


@pytest.mark.parametrize("fault", BAD)
def test_bad_image_is_refused_by_name_and_the_next_is_served(post, fault):
    image, reason = BAD[fault]
    for path, (body, field) in requests_with(image).items():
        reply = post(path, body)
        assert reply.status_code == 400, path
        assert f"`{field}`" in reply.text and reason in reply.text, (path, reply.text)
    assert post(CHAT, {"messages": [chat_turn("Hi", picture("red"))], "max_tokens": 1}).status_code == 200


def test_text_model_says_what_it_can_do(post):
    for path, (body, field) in requests_with(picture("red")).items():
        reply = post(path, {**body, "model": "smol"})
        assert reply.status_code == 400, path
        assert f"`{field}` asks for what this model cannot do: read images. It can: generate" in reply.text


def test_image_that_overflows_the_context_is_the_usual_error_but_can_be_counted(post):
    requests = requests_with(picture("red", (1600, 1600)))
    counted = post("/v1/messages/count_tokens", requests["/v1/messages"][0]).json()["input_tokens"]
    assert counted > 2500
    for path, (body, _) in requests.items():
        if "token" not in path:
            reply = post(path, body)
            assert reply.status_code == 400, path
            assert "prompt is too long: 25" in reply.text and "context length is 2048" in reply.text, path
    error = post("/v1/responses", requests["/v1/responses"][0]).json()["error"]
    assert (error["code"], error["param"]) == ("context_length_exceeded", "input")
    assert error["message"].startswith(f"prompt is too long: {counted} tokens > 2047 maximum")


@pytest.mark.parametrize(
    ("images", "samples", "culprit", "option"),
    [
        ([picture("red")] * 5, 1, 3, "--max-images"),
        ([encoded(Image.new("1", (1500, 1500)))] * 2, 1, 1, "--max-image-pixels"),
        ([noise(750)] * 2, 1, 0, "--max-image-bytes"),
        ([noise(750)], 2, 0, "--max-image-bytes"),
    ],
    ids=["count", "pixels", "bytes", "samples"],
)
def test_limits_hold_for_a_request_s_images_together(post, images, samples, culprit, option):
    reply = post(CHAT, {"messages": [chat_turn("Hi", *images)], "n": samples})
    error = reply.json()["error"]
    assert (reply.status_code, error["param"]) == (400, f"messages[0].content[{culprit}].image_url.url")
    assert option in error["message"]
