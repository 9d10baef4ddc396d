"""What the routes share that classify, score or rerank."""

from typing import Annotated, Any

import msgspec

from tokenbus_frontend.dialects.common.body import Unsupported
from tokenbus_frontend.dialects.common.end_user import end_user
from tokenbus_frontend.dialects.common.ids import new_id
from tokenbus_frontend.dialects.common.urgency import is_flex, priority_of
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.request import GenerationRequest, PromptSource, Sampling
from tokenbus_frontend.request.events import Classification
from tokenbus_frontend.tasks.classify import Classify, Rerank
from tokenbus_protocol.vectors import unpack_vector

UNSUPPORTED: Unsupported = {
    "chat_template_kwargs": ({},),
    "instruction": ("",),
    "messages": (),
    "mm_processor_kwargs": ({},),
    "normalize": (),
    "padding": ("do_not_pad",),
    "truncation_side": (),
}

# 0 is no limit.
Count = Annotated[int, msgspec.Meta(ge=0)]


class ClassifyingFields(msgspec.Struct, kw_only=True):
    model: str | None = None
    truncate_prompt_tokens: int | None = None
    use_activation: bool | None = None
    cache_salt: str | None = None
    user: Any = None
    priority: Any = None
    service_tier: Any = None

    def request(
        self, id_prefix: str, task: Classify, prompts: list[PromptSource], spelling: dict[str, str]
    ) -> GenerationRequest:
        return GenerationRequest(
            id=new_id(id_prefix),
            model=self.model,
            prompts=prompts,
            sampling=Sampling(),
            task=task,
            cache_salt=self.cache_salt,
            user=end_user(self.user),
            is_flex=is_flex(self.service_tier),
            priority=priority_of(self.priority),
            numbered_prompts=len(prompts) > 1,
            spelling=spelling,
        )


class PairFields(ClassifyingFields, kw_only=True):
    max_tokens_per_query: Count | None = None
    max_tokens_per_doc: Count | None = None

    def task(self, queries: list[str]) -> Rerank:
        return Rerank(
            self.use_activation,
            self.truncate_prompt_tokens,
            queries=queries,
            max_query_tokens=self.max_tokens_per_query or None,
            max_document_tokens=self.max_tokens_per_doc or None,
        )


def classifications_of(answer: Answer) -> list[Classification]:
    events = (event for choice in answer.choices for event in choice.events)
    return [event for event in events if isinstance(event, Classification)]


def scores_of(answer: Answer) -> list[float]:
    """A reranker has one class."""
    return [unpack_vector(event.scores)[0] for event in classifications_of(answer)]
