"""The part of the mix that is not only text: embeddings, scores, speech and images."""

import json
import random

import httpx

from bench.chaos.cases import MODEL, Case, Json
from tests.support.audio import as_form, tone
from tests.support.every_route import CLASSIFYING_SPEAKERS, EMBEDDING_SPEAKERS, SPEECH_SPEAKERS
from tests.support.pictures import anthropic_turn, b64, chat_turn, noise, responses_turn

# Two windows, of which the second is the longer, so that a fault can strike after the first was sent.
_CLIP_SECONDS = (45, 58)
_CLIP_RATE = 1000


def make_media_cases(chance: random.Random, variants: int) -> list[Case]:
    """So many variants of each route, streamed and not."""
    cases = []
    for _ in range(variants):
        cases += [_texts(chance, path) for path in EMBEDDING_SPEAKERS | CLASSIFYING_SPEAKERS]
        for stream in (True, False):
            cases += [_speech(chance, path, stream) for path in SPEECH_SPEAKERS]
            cases += [_json(path, body, stream) for path, body in _image_bodies(chance).items()]
    return cases


def _texts(chance: random.Random, path: str) -> Case:
    texts = [f"Passage {chance.random()}" for _ in range(chance.randint(2, 16))]
    ranking = {"query": "Which?", "documents": texts}
    bodies: dict[str, Json] = {
        "/api/embeddings": {"prompt": texts[0]},
        "/v2/embed": {"texts": texts},
        "/v1/rerank": ranking,
        "/v2/rerank": ranking,
        "/score": {"queries": "Which?", "documents": texts},
    }
    return _json(path, bodies.get(path, {"input": texts}), stream=False)


def _speech(chance: random.Random, path: str, stream: bool) -> Case:
    fields = {"model": MODEL, "file": tone(chance.randint(*_CLIP_SECONDS), _CLIP_RATE), "stream": stream}
    form = httpx.Request("POST", path, **as_form(fields))
    # Text comes a window at a time, so the gaps say nothing of a fault.
    return Case(path, form.read(), stream, has_one_choice=False, media_type=form.headers["content-type"])


def _image_bodies(chance: random.Random) -> dict[str, Json]:
    images = [noise(chance.randint(32, 96), chance.getrandbits(32)) for _ in range(chance.randint(1, 2))]
    text, limit = "What is this?", chance.randint(20, 70)
    chat = {"messages": [chat_turn(text, *images)], "max_tokens": limit}
    ollama_turn = {"role": "user", "content": text, "images": [b64(image) for image in images]}
    return {
        # For the ids, a worker is asked to expand the images first.
        "/v1/chat/completions": {**chat, "return_token_ids": limit % 2 > 0},
        "/v1/responses": {"input": [responses_turn(text, *images)], "max_output_tokens": limit},
        "/v1/messages": {"messages": [anthropic_turn(text, *images)], "max_tokens": limit},
        "/api/chat": {"messages": [ollama_turn], "options": {"num_predict": limit}},
        "/v2/chat": chat,
    }


def _json(path: str, body: Json, stream: bool) -> Case:
    return Case(path, json.dumps({"model": MODEL, "stream": stream, **body}).encode(), stream, True)
