"""Cohere's /v2/embed on the simulator, against /v1/embeddings."""

import base64
import json
import shutil
import struct

import cohere
import httpx
import numpy
import pytest

from tests.support.cluster import Cluster
from tests.support.embeddings import CONTEXT, MATRYOSHKA, SIZE, TEXTS, mini_folder, words

PREFIXES = {"query": "find: ", "passage": "text: "}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cohere-embed")) as cluster:
        folder = shutil.copytree(
            mini_folder(), cluster.folder / "model", ignore=shutil.ignore_patterns("*.safetensors")
        )
        (folder / "config_sentence_transformers.json").write_text(json.dumps({"prompts": PREFIXES}))
        cluster.add_frontend(wait=False)
        cluster.add_worker("--sim-abilities", "embed", *MATRYOSHKA, model=folder, name="mini")
        cluster.wait_for_model("mini")
        yield cluster.url


def embed(url, texts, input_type="clustering", **fields):
    client = cohere.ClientV2("none", base_url=url)
    return client.embed(model="mini", texts=texts, input_type=input_type, **fields)


def by_openai(url, texts, **fields):
    reply = httpx.post(f"{url}/v1/embeddings", json={"model": "mini", "input": texts, **fields}).json()
    return [item["embedding"] for item in reply["data"]], reply["usage"]["prompt_tokens"]


def test_the_sdk_gets_the_same_vectors_and_count_as_on_openais_route(url):
    reply = embed(url, TEXTS)
    assert (reply.embeddings.float_, reply.meta.billed_units.input_tokens) == by_openai(url, TEXTS)
    assert (reply.texts, reply.embeddings.base64) == (TEXTS, None)


@pytest.mark.parametrize("size", [SIZE, 20])
def test_every_type_is_a_form_of_the_same_vector(url, size):
    types = ["float", "base64", "binary", "ubinary"]
    forms = embed(url, TEXTS, embedding_types=types, output_dimension=size).embeddings
    assert forms.float_ == by_openai(url, TEXTS, dimensions=size)[0]
    assert [list(struct.unpack(f"<{size}f", base64.b64decode(each))) for each in forms.base64] == forms.float_
    signs = numpy.packbits(numpy.array(forms.float_) >= 0, axis=-1).astype(int)
    assert (forms.ubinary, forms.binary) == (signs.tolist(), (signs - 128).tolist())


@pytest.mark.parametrize(
    ("text", "fields", "embedded"),
    [
        ("a b", {"input_type": "search_query"}, "find: a b"),
        ("a b", {"input_type": "search_document"}, "text: a b"),
        (words(CONTEXT) + "more", {}, words(CONTEXT)),
        ("more " * 50_000 + words(CONTEXT), {"truncate": "START"}, words(CONTEXT)),
        ("a b c d", {"max_tokens": 4}, "a b"),
        ("a b c d", {"max_tokens": 4, "truncate": "START"}, "c d"),
        ("a b c d", {"max_tokens": 5, "truncate": "START", "input_type": "search_query"}, "find: d"),
    ],
    ids=range(7),
)
def test_a_text_gets_the_models_prefix_for_its_type_and_is_cut_as_asked(url, text, fields, embedded):
    assert embed(url, [text], **fields).embeddings.float_ == by_openai(url, embedded)[0]


@pytest.mark.parametrize(
    ("fields", "words_of_message"),
    [
        ({"texts": []}, "`texts` must not be empty"),
        ({"texts": ["a", words(257)], "truncate": "NONE"}, "`texts[1]` has 257 tokens"),
        ({"max_tokens": 257}, "`max_tokens` must be -1, or from 3 to 256"),
        ({"max_tokens": 9, "truncate": "NONE"}, "`max_tokens` cuts texts"),
        ({"output_dimension": 385}, "`output_dimension` must be from 1 to 384"),
        ({"embedding_types": ["int8"]}, "`embedding_types[0]` is invalid"),
        ({"input_type": "image"}, "`input_type` is invalid"),
        ({"images": ["data:image/png;base64,AA=="]}, "`images` is not supported"),
    ],
)
def test_a_refusal_names_the_field_and_the_cause(url, fields, words_of_message):
    with pytest.raises(cohere.BadRequestError) as refusal:
        embed(url, **{"texts": ["a"], **fields})
    assert words_of_message in refusal.value.body["message"]
