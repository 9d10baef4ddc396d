"""Reranking, scoring and classifying on the simulator, whose scores are equal only if the inputs are."""

import json
import math

import cohere
import httpx
import pytest
from tokenizers import Tokenizer

from tests.support.cluster import Cluster
from tests.support.embeddings import with_a_worker_killed, words
from tests.support.rerankers import CONTEXT, DOCUMENTS, QUERY, in_given_order, post, reranker_folder, scores
from tests.support.stage import wait_until_joined

LABELS = ["sad", "calm", "glad"]
RERANK_PATHS = ["/v1/rerank", "/rerank", "/v2/rerank"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Workers: a quick "ranker", two "paced" that take over a second for a large batch, and "moods"."""
    with Cluster(tmp_path_factory.mktemp("rerank")) as cluster:
        paced = ["rerank", "--sim-step-ms", 20, "--max-num-seqs", 16]
        labels = json.dumps({"id2label": dict(enumerate(LABELS))})
        for name, options in (
            ("ranker", ["rerank", "--sim-step-ms", 0]),
            ("paced", paced),
            ("paced", paced),
            ("moods", ["classify", "--sim-step-ms", 0, "--hf-overrides", labels]),
        ):
            cluster.add_worker("--sim-abilities", *options, model=reranker_folder(), name=name, wait=False)
        cluster.add_frontend()
        for worker in cluster.workers:
            wait_until_joined(cluster.frontend, worker)
        for name in ("ranker", "paced", "moods"):
            cluster.wait_for_model(name)
        yield cluster


@pytest.fixture(scope="module")
def url(fleet):
    return fleet.url


@pytest.fixture(scope="module")
def client(url):
    return cohere.ClientV2("none", base_url=url)


def ids_of(*texts):
    return Tokenizer.from_file(str(reranker_folder() / "tokenizer.json")).encode(*texts).ids


def classes(url, texts, path="/classify", **fields):
    return post(url, path, model="moods", input=texts, **fields)["data"]


@pytest.mark.parametrize("path", RERANK_PATHS)
def test_documents_come_back_best_first_with_their_own_scores_and_texts(url, path):
    expected = [scores(url, QUERY, document)[0] for document in DOCUMENTS]
    assert len(set(expected)) == len(DOCUMENTS)
    results = post(url, path, query=QUERY, documents=DOCUMENTS)["results"]
    assert [each["relevance_score"] for each in results] == sorted(expected, reverse=True) != expected
    for each in results:
        assert each["relevance_score"] == expected[each["index"]]
        assert each["document"] == {"text": DOCUMENTS[each["index"]]}


@pytest.mark.parametrize(("top_n", "count"), [(1, 1), (4, 4), (0, 6), (None, 6), (99, 6)])
def test_top_n_keeps_the_best_and_usage_counts_every_pair(url, top_n, count):
    whole, top = (post(url, "/rerank", query=QUERY, documents=DOCUMENTS, top_n=n) for n in (None, top_n))
    assert top["results"] == whole["results"][:count]
    tokens = sum(len(ids_of(QUERY, document)) for document in DOCUMENTS)
    assert top["usage"] == {"prompt_tokens": tokens, "total_tokens": tokens}
    assert top["meta"]["billed_units"] == {"input_tokens": tokens}


def test_documents_that_tie_keep_their_order(url):
    results = post(url, "/rerank", query=QUERY, documents=["Same", "same", "SAME"])["results"]
    assert [each["index"] for each in results] == [0, 1, 2]


def test_both_versions_of_the_cohere_sdk_read_the_reply(url, client):
    expected = scores(url, QUERY, DOCUMENTS)
    assert in_given_order(client.rerank(model="ranker", query=QUERY, documents=DOCUMENTS).results) == expected
    older = cohere.Client("none", base_url=url).rerank(
        model="ranker",
        query=QUERY,
        documents=[{"text": text, "title": "Unread"} for text in DOCUMENTS],
        return_documents=False,
    )
    assert in_given_order(older.results) == expected
    assert {each.document for each in older.results} == {None}


@pytest.mark.parametrize("path", ["/score", "/v1/score"])
@pytest.mark.parametrize("names", ["queries documents", "queries items", "text_1 text_2", "data_1 data_2"])
def test_score_takes_one_query_for_each_document_under_any_of_vllms_names(url, path, names):
    reply = post(url, path, **dict(zip(names.split(), (["a", "b c"], ["d", "e"]), strict=True)))
    assert [item["score"] for item in reply["data"]] == scores(url, "a", "d") + scores(url, "b c", "e")
    assert reply["usage"] == {"prompt_tokens": 11, "completion_tokens": 0, "total_tokens": 11}


def test_the_worker_is_told_where_the_document_begins(url):
    assert ids_of("a [SEP] b", "c") == ids_of("a", "b [SEP] c")
    assert scores(url, "a [SEP] b", "c") != scores(url, "a", "b [SEP] c")


def test_without_the_activation_a_score_is_its_logit(url):
    [logit] = scores(url, QUERY, "Hi", use_activation=False)
    assert scores(url, QUERY, "Hi") == pytest.approx([1 / (1 + math.exp(-logit))])


@pytest.mark.parametrize(
    ("fields", "query", "document"),
    [
        ({"truncate_prompt_tokens": 10}, "a b c", "f g h i"),
        ({"truncate_prompt_tokens": 5}, "a", "f"),
        ({"max_tokens_per_doc": 2}, "a b c", "f g"),
        ({"max_tokens_per_query": 1, "max_tokens_per_doc": 4}, "a", "f g h i"),
        ({"max_tokens_per_query": 1, "truncate_prompt_tokens": 7}, "a", "f g h"),
    ],
)
def test_a_pair_is_cut_as_asked(url, fields, query, document):
    assert scores(url, "a b c", "f g h i " + words(50_000), **fields) == scores(url, query, document)


def test_only_coheres_second_version_cuts_a_long_document_unasked(url, client):
    filling = "word " * (CONTEXT - len(ids_of(QUERY, "")))
    longer, expected = filling + "more", scores(url, QUERY, filling)
    reply = client.rerank(model="ranker", query=QUERY, documents=[longer], max_tokens_per_doc=4096)
    assert (in_given_order(reply.results), reply.meta.tokens.input_tokens) == (expected, CONTEXT)
    assert scores(url, QUERY, longer, truncate_prompt_tokens=-1) == expected
    with pytest.raises(cohere.BadRequestError, match="`documents` has 513 tokens with the query"):
        cohere.Client("none", base_url=url).rerank(model="ranker", query=QUERY, documents=[longer])


@pytest.mark.parametrize("path", ["/classify", "/v1/classify"])
def test_a_text_gets_each_classs_probability_and_the_likeliests_label(url, path):
    texts = [f"text number {number}" for number in range(20)]
    reply = post(url, path, model="moods", input=texts)
    for index, item in enumerate(reply["data"]):
        assert (item["index"], item["num_classes"], sum(item["probs"])) == (index, 3, pytest.approx(1))
        assert item["probs"][LABELS.index(item["label"])] == max(item["probs"])
    assert {item["label"] for item in reply["data"]} == set(LABELS)
    assert reply["data"] == classes(url, [ids_of(text) for text in texts])
    assert reply["usage"]["prompt_tokens"] == sum(len(ids_of(text)) for text in texts)


def test_a_text_to_classify_takes_the_options_of_one_to_embed(url):
    assert classes(url, "a b c d", truncate_prompt_tokens=4) == classes(url, "a b")
    assert classes(url, "a b", add_special_tokens=False) == classes(url, ids_of("a b")[1:-1])
    [[logits], [usual]] = classes(url, "a", use_activation=False), classes(url, "a")
    weights = list(map(math.exp, logits["probs"]))
    assert usual["probs"] == pytest.approx([weight / sum(weights) for weight in weights], abs=1e-6)


GOOD = {
    "/rerank": {"model": "ranker", "query": "a", "documents": ["b"]},
    "/score": {"model": "ranker", "text_1": "a", "text_2": ["b", "c"]},
    "/classify": {"model": "moods", "input": "a"},
}
REFUSALS = [
    ("/rerank", {"query": None}, "query", "invalid"),
    ("/rerank", {"query": words(600)}, "query", "has 601 tokens"),
    ("/rerank", {"query": words(99_999)}, "query", "has more than"),
    ("/rerank", {"documents": []}, "documents", "must not be empty"),
    ("/rerank", {"documents": ["a"] * 2049}, "documents", "at most 2048"),
    ("/rerank", {"documents": ["a", 5]}, "documents[1]", "invalid"),
    ("/rerank", {"documents": [{"content": []}]}, "documents[0].text", "is required"),
    ("/rerank", {"documents": ["a", words(511)]}, "documents[1]", "513 tokens with the query"),
    ("/rerank", {"documents": ["a", words(99_999)]}, "documents[1]", "has more than"),
    ("/rerank", {"top_n": -1}, "top_n", ">= 0"),
    ("/rerank", {"max_tokens_per_doc": -1}, "max_tokens_per_doc", ">= 0"),
    ("/rerank", {"truncate_prompt_tokens": 4}, "truncate_prompt_tokens", "from 5 to 512"),
    ("/rerank", {"truncate_prompt_tokens": 513}, "truncate_prompt_tokens", "from 5 to 512"),
    ("/rerank", {"rank_fields": ["title"]}, "rank_fields", "not supported"),
    ("/rerank", {"max_chunks_per_doc": 10}, "max_chunks_per_doc", "not supported"),
    ("/rerank", {"instruction": "Be fair"}, "instruction", "not supported"),
    ("/rerank", {"model": "moods"}, "model", "It can: classify text (/classify). To rerank, a classifier"),
    ("/score", {"text_1": None}, "queries", "is required"),
    ("/score", {"text_2": []}, "documents", "must not be empty"),
    ("/score", {"queries": "z"}, "text_1", "cannot be combined with `queries`"),
    ("/score", {"text_1": ["a", "b", "c"]}, "text_1", "as many as `text_2` (2), got 3"),
    ("/score", {"text_1": ["a", words(600)]}, "text_1[1]", "has 601 tokens"),
    ("/score", {"text_2": ["a", words(600)]}, "text_2[1]", "has 602 tokens with the query"),
    ("/score", {"truncation_side": "left"}, "truncation_side", "not supported"),
    ("/classify", {"input": []}, "input", "must not be empty"),
    ("/classify", {"input": ["a", words(513)]}, "input[1]", "has 513 tokens"),
    ("/classify", {"input": [30522]}, "input", "outside the vocabulary"),
    ("/classify", {"messages": [{"role": "user", "content": "Hi"}]}, "messages", "not supported"),
    ("/classify", {"model": "ranker"}, "model", "It can: rerank or score pairs of texts (/v1/rerank)"),
]


@pytest.mark.parametrize(("path", "fields", "param", "words_of_message"), REFUSALS)
def test_a_refusal_names_the_field_and_the_cause(url, path, fields, param, words_of_message):
    response = httpx.post(url + path, json=GOOD[path] | fields, timeout=60)
    error = response.json()["error"]
    assert (response.status_code, error["param"]) == (400, param)
    assert words_of_message in error["message"]


def test_a_reranker_neither_chats_nor_embeds(client):
    with pytest.raises(cohere.BadRequestError, match=r"cannot do: generate text\. It can: rerank"):
        client.chat(model="ranker", messages=[{"role": "user", "content": "Hi"}])
    with pytest.raises(cohere.BadRequestError, match=r"cannot do: embed text\. It can: rerank"):
        client.embed(model="ranker", texts=["Hi"], input_type="search_query")


def test_a_worker_killed_during_a_ranking_loses_nothing(fleet, url):
    """Last, since the worker stays dead."""

    def rank(model):
        reply = post(url, "/v2/rerank", model=model, query=QUERY, documents=list(map(str, range(2048))))
        return reply["results"], reply["usage"]

    assert with_a_worker_killed(fleet.workers[1], fleet.frontend, lambda: rank("paced")) == rank("ranker")
