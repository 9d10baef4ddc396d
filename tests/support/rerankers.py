"""The reranker that tests run, and what they do with it."""

import httpx

from tests.support.hub import download_model

CONTEXT = 512
QUERY = "How many people live in Berlin?"
DOCUMENTS = [
    "Berlin is well known for its museums.",
    "Berlin had a population of 3,520,031 registered inhabitants.",
    "  ÉCOLE naïve\tStraße\n",
    "東京は日本の首都です 🦜",
    "A [SEP] in the text, and [sep] too",
    "",
]


def reranker_folder():
    return download_model("cross-encoder/ms-marco-MiniLM-L6-v2")


def post(url, path, **body):
    response = httpx.post(url + path, json={"model": "ranker", **body}, timeout=300)
    assert response.status_code == 200, response.text
    return response.json()


def scores(url, queries, documents, **fields):
    items = post(url, "/score", queries=queries, documents=documents, **fields)["data"]
    assert [item["index"] for item in items] == list(range(len(items)))
    return [item["score"] for item in items]


def in_given_order(results):
    """The scores of the cohere SDK's results."""
    return [each.relevance_score for each in sorted(results, key=lambda each: each.index)]
