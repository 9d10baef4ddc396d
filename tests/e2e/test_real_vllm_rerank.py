"""ms-marco-MiniLM-L6-v2 on real vLLM, against sentence-transformers."""

from concurrent.futures import ThreadPoolExecutor

import cohere
import pytest

from tests.support.cluster import Cluster
from tests.support.rerankers import DOCUMENTS, QUERY, in_given_order, post, reranker_folder, scores

pytestmark = pytest.mark.vllm

LONG = "Berlin has many people. " * 40 + "The stock market fell sharply. " * 99


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("real-rerank")) as cluster:
        cluster.add_frontend(wait=False)
        cluster.add_worker("--dtype", "float32", model=reranker_folder(), engine="vllm", name="ranker")
        cluster.wait_for_model("ranker")
        yield cluster.url


@pytest.fixture(scope="module")
def reference():
    from sentence_transformers import CrossEncoder

    return CrossEncoder(str(reranker_folder()), device="cpu")


def alike(values):
    return pytest.approx(list(map(float, values)), abs=1e-3)


@pytest.mark.parametrize("query", [QUERY, QUERY * 99], ids=["short query", "long query"])
def test_the_cohere_sdk_gets_the_references_scores_also_of_pairs_that_both_cut(url, reference, query):
    documents = [*DOCUMENTS, LONG]
    reply = cohere.ClientV2("none", base_url=url).rerank(model="ranker", query=query, documents=documents)
    assert in_given_order(reply.results) == alike(reference.predict([(query, each) for each in documents]))


def test_the_first_version_of_the_sdk_gets_the_references_ranking_and_token_count(url, reference):
    client = cohere.Client("none", base_url=url)
    reply = client.rerank(model="ranker", query=QUERY, documents=DOCUMENTS, top_n=2, return_documents=True)
    expected = reference.rank(QUERY, DOCUMENTS, top_k=2)
    assert [each.index for each in reply.results] == [each["corpus_id"] for each in expected] == [1, 0]
    assert [each.relevance_score for each in reply.results] == alike(each["score"] for each in expected)
    assert reply.results[0].document.text == DOCUMENTS[1]
    ids = reference.tokenizer([QUERY] * len(DOCUMENTS), DOCUMENTS)["input_ids"]
    assert reply.meta.tokens.input_tokens == sum(map(len, ids))


def test_pairs_and_single_texts_that_share_the_engine_each_get_their_own_token_types(url, reference):
    import torch

    queries = [f"{QUERY} " + "Really? " * number for number in range(len(DOCUMENTS))] * 8
    texts = DOCUMENTS * 8
    with ThreadPoolExecutor() as threads:
        paired = threads.submit(scores, url, queries, texts)
        single = post(url, "/classify", input=texts)["data"]
    assert paired.result() == alike(reference.predict(list(zip(queries, texts, strict=True))))
    with torch.no_grad():
        logits = reference.model(**reference.tokenizer(texts, padding=True, return_tensors="pt")).logits
    assert [item["probs"][0] for item in single] == alike(logits[:, 0])
    assert {(item["label"], item["num_classes"]) for item in single} == {("LABEL_0", 1)}
