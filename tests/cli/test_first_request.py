import json

import pytest

from tokenbus.up.first_request import first_request


@pytest.mark.parametrize(
    ("abilities", "can_chat", "route", "field"),
    [
        (["generate", "images"], True, "chat/completions", "messages"),
        (["generate"], False, "completions", "prompt"),
        (["embed"], False, "embeddings", "input"),
        (["classify", "rerank"], False, "rerank", "documents"),
        (["classify"], False, "classify", "input"),
    ],
)
def test_the_request_to_try_suits_the_model(abilities, can_chat, route, field):
    chosen, arguments = first_request({"name": "m", "abilities": abilities, "can_chat": can_chat})
    assert chosen == route
    assert {"model", field} <= json.loads(arguments[-1]).keys()


def test_a_speech_model_is_sent_a_file():
    model = {"name": "m", "abilities": ["transcribe", "translate"], "can_chat": False}
    assert first_request(model) == ("audio/transcriptions", ["-F", "model=m", "-F", "file=@speech.wav"])
