"""Parses a rerank request, and renders a reply that has both Cohere's members and vLLM's."""

from collections.abc import Iterator
from functools import partial

import msgspec

from tokenbus_frontend.dialects.cohere.replies import meta_for
from tokenbus_frontend.dialects.common import classifying
from tokenbus_frontend.dialects.common.body import Unsupported, parse_fields, refuse_unsupported
from tokenbus_frontend.dialects.common.classifying import Count, PairFields, scores_of
from tokenbus_frontend.dialects.common.vectors import json_in_pieces
from tokenbus_frontend.dialects.common.whole_encoder import WholeEncoder
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.pipeline.dialect import Call, Json, Progress
from tokenbus_frontend.request.events import Usage
from tokenbus_frontend.tasks.pooling import TO_CONTEXT

UNSUPPORTED: Unsupported = {
    **classifying.UNSUPPORTED,
    "max_chunks_per_doc": (1,),
    "rank_fields": (["text"],),
    "relevant_spans": (),
}


class TextDocument(msgspec.Struct):
    text: str


class RerankFields(PairFields, kw_only=True):
    query: str
    documents: str | list[str | TextDocument]
    top_n: Count | None = None
    return_documents: bool | None = None


def parse_rerank_v2(body: Json) -> Call:
    """Cohere cuts a long document, and its SDK has no field to ask for that."""
    is_unset = body.get("truncate_prompt_tokens") in (None, [])
    return parse_rerank(body | {"truncate_prompt_tokens": TO_CONTEXT} if is_unset else body)


def parse_rerank(body: Json) -> Call:
    refuse_unsupported(body, UNSUPPORTED)
    fields = parse_fields(body, RerankFields)
    documents = [fields.documents] if isinstance(fields.documents, str) else fields.documents
    texts = [each if isinstance(each, str) else each.text for each in documents]
    request = fields.request("rerank-", fields.task([fields.query]), [*texts], {"prompt": "documents"})
    return Call(request, partial(RerankEncoder, fields.top_n or None, fields.return_documents is not False))


class RerankEncoder(WholeEncoder):
    def __init__(self, top_n: int | None, returns_documents: bool, progress: Progress) -> None:
        self._top_n = top_n
        self._returns_documents = returns_documents
        self._request = progress.request

    def whole(self, answer: Answer, usage: Usage) -> Iterator[bytes]:
        ranked = sorted(enumerate(scores_of(answer)), key=lambda result: -result[1])
        members = {
            "id": self._request.id,
            "model": self._request.model,
            "usage": {"prompt_tokens": usage.prompt_tokens, "total_tokens": usage.total_tokens},
            "meta": meta_for(usage.prompt_tokens),
        }
        return json_in_pieces(members, "results", map(self._result, ranked[: self._top_n]))

    def _result(self, result: tuple[int, float]) -> Json:
        index, score = result
        document = {"document": {"text": self._request.prompts[index]}} if self._returns_documents else {}
        return {"index": index, "relevance_score": score, **document}
